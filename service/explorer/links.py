"""Addresses, and where each name and finding leads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from beliefwax.analytics.report.parts import Cell, Finding, View, named
from beliefwax.analytics.results.pulls import ALL_PLACES

LONGEST_LINKED = 2000  # characters of a name; a server refuses a longer address
_TOPICS = {
    "places": "places",
    **dict.fromkeys(("trends", "spread", "hearsay"), "trends"),
    **dict.fromkeys(("yield", "stop-asking", "keep-asking", "weeks"), "escalations"),
    "tell-the-agents": "tools",
    "scenes": "rooms",
    **dict.fromkeys(("competence", "health"), "health"),
    "quality": "dead-letters",
}
_HOMES = {
    "place": "places",
    "agent": "agents",
    "room": "rooms",
    **dict.fromkeys(("engineer", "repo", "kind", "session"), "escalations"),
    **dict.fromkeys(("tool", "command", "file"), "tools"),
    "stream": "dead-letters",
}
_NO_NAMES = ("", ALL_PLACES, "(not given)")


def address(path: str, **parameters: str | int) -> str:
    """Relative, so that a proxy may serve the explorer under any path."""
    return (path or "./") + (f"?{urlencode(parameters, safe=':/')}" if parameters else "")


@dataclass(frozen=True)
class Links:
    """From one page. Each link keeps its moment."""

    path: str
    given: Mapping[str, str]
    moment: Mapping[str, str]
    pages: Mapping[str, str] = field(default_factory=dict)

    def to(self, target: str) -> str:
        """Dead letters have a clock of their own."""
        if not self.moment or ("read_by" in self.moment) != target.startswith("dead-letters"):
            return target
        return target + ("&" if "?" in target else "?") + urlencode(self.moment, safe=":")

    def here(self, **changes: str | int) -> str:
        return self.to(address(self.path, **{**self.given, **self.pages, **changes}))

    def of_finding(self, finding: Finding) -> str:
        path = _TOPICS.get(finding.topic, "")
        about = ("place", finding.places[0]) if finding.places else finding.about
        if about is None or len(about[1]) > LONGEST_LINKED:
            return "" if path == self.path else self.to(address(path))
        return self.to(address("places" if finding.places else path, **{about[0]: about[1]}))

    def within(self, view: View) -> View:
        """A table whose names are links."""
        columns = [heading.text for heading in view.headings]
        rows = []
        for row in view.rows:
            names = {column: each.value for column, each in zip(columns, row, strict=True)}
            rows.append([self._linked(*pair, names) for pair in zip(columns, row, strict=True)])
        return view._replace(rows=rows)

    def _linked(self, column: str, cell: Cell, row: Mapping[str, str]) -> Cell:
        target = cell.link
        if not target and cell.value not in _NO_NAMES and len(cell.value) <= LONGEST_LINKED:
            target = self._target(column, {**self.given, **row})
        if target:
            return cell._replace(link=self.to(target))
        if cell.kind == "prose" and cell.value:  # here there is room for more of it
            return cell._replace(text=named(cell.value.replace("\n", " "), LONGEST_LINKED))
        return cell

    def _target(self, column: str, names: Mapping[str, str]) -> str:
        def by(path: str, *columns: str) -> str:
            return address(path, **{each: names[each] for each in columns})

        if column in ("agent", "place") and names.get("agent") and names.get("place"):
            return by("belief", "agent", "place")
        if column == "entity" and names.get("agent"):
            return by("memory", "agent", "entity")
        if column == "agent" and self.path in ("memory", "health"):
            return by(self.path, column)
        if column in ("session", "repo", "engineer") and self.path == "tools":
            return by("tools", column)
        # A coding agent's make is no agent's name, and only a question has these kinds.
        if (column == "agent" and "request" in names) or (column == "kind" and "change" in names):
            return ""
        return by(_HOMES[column], column) if column in _HOMES else ""
