"""A view's parts as HTML."""

import re
from collections.abc import Sequence
from datetime import datetime
from math import ceil
from typing import Any, NamedTuple, TypeVar

from jinja2 import ChoiceLoader, PackageLoader

from beliefwax.analytics.report import Finding
from beliefwax.analytics.report.page import TEMPLATES
from beliefwax.analytics.report.parts import Panel, Section
from beliefwax.service.explorer.assets import asset_address, unwanted_styles
from beliefwax.service.explorer.drafts import State
from beliefwax.service.explorer.links import Links, address
from beliefwax.service.explorer.moments import UNITS, Moment, Span, whole_number
from beliefwax.service.explorer.views import MENU, VIEWS
from beliefwax.service.explorer.visit import Heading, Notice, Part, Scene, Slider

T = TypeVar("T")

PAGE = "page-"
"""With a table's id, the parameter that picks a page of it."""
_STOPS = 200

assert TEMPLATES.loader is not None
_TEMPLATES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("beliefwax.service.explorer", "."), TEMPLATES.loader])
)


class _Pager(NamedTuple):
    text: str
    links: list[tuple[str, str]]
    """Each a text and an address, which is empty at the end of the list."""


def render(
    parts: Sequence[Part], state: State, links: Links, when: Moment | None, store: str
) -> str:
    def every(kind: type[T]) -> list[T]:
        return [part for part in parts if isinstance(part, kind)]

    current = "places" if links.path == "belief" else links.path
    sections = [
        (section, [_shown(panel, links) for panel in section.panels]) for section in every(Section)
    ]
    return _TEMPLATES.get_template("explorer.html").render(
        asset=asset_address,
        unwanted_styles=unwanted_styles(),
        links=links,
        state=state,
        store=store,
        when=when,
        now=address(links.path, **links.given),
        menu=[(text, links.to(address(path)), path == current) for path, text in MENU.items()],
        heading=[Heading(MENU.get(current, "Search")), *every(Heading)][-1],
        sliders=[_slider(each.spans, when, links) for each in every(Slider)],
        notices=list(dict.fromkeys(every(Notice))),
        findings=[each._replace(command="") for each in every(Finding)],  # its link does that
        scenes=every(Scene),
        sections=sections,
        empty=VIEWS[links.path].empty,
    )


def _shown(panel: Panel, links: Links) -> tuple[str, Panel, _Pager | None]:
    """Its id, the page of it that the address asks for, and the way to the others."""
    name, pager = "-".join(re.findall(r"[a-z0-9]+", panel.title.lower())[:8]), None
    if (listing := panel.listing) is not None and (total := listing.rows.height) > listing.most:
        last = ceil(total / listing.most)
        page = min(max(1, whole_number(PAGE + name, links.pages.get(PAGE + name, "1"))), last)
        start = (page - 1) * listing.most
        panel = listing.draw(listing.rows.slice(start, listing.most))
        turns = {"First": 1, "Previous": max(1, page - 1), "Next": min(page + 1, last)}
        pager = _Pager(
            f"{start + 1:,} to {min(start + listing.most, total):,} of {total:,}",
            [
                (text, "" if to == page else links.here(**{PAGE + name: to}))
                for text, to in (turns | {"Last": last}).items()
            ],
        )
    views = {key: links.within(view) for key, view in panel.views.items()}
    return name, panel._replace(views=views), pager


def _slider(spans: dict[str, Span], when: Moment | None, links: Links) -> dict[str, Any]:
    """Its stops are evenly spaced, and the last is the present. Times are in milliseconds."""
    clock = min(spans, key=lambda each: (not when or each != when.clock, spans[each].untimed))
    first, last = _number(spans[clock].first), _number(spans[clock].last)
    stops = max(1, min(_STOPS, last - first))
    position = stops
    if when is not None and when.clock == clock:
        share = (_number(when.at) - first) / max(1, last - first)
        position = min(max(0, round(share * stops)), stops - 1)
    return {
        "clock": clock,
        "first": first,
        "last": last,
        "stops": stops,
        "position": position,
        "start": Moment(clock, spans[clock].first),
        "others": [
            (UNITS[other], address(links.path, **links.given, **Moment(other, at).parameter))
            for other, (_, at, _) in spans.items()
            if other != clock
        ],
    }


def _number(at: datetime | int) -> int:
    return ceil(at.timestamp() * 1000) if isinstance(at, datetime) else at
