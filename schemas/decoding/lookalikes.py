"""Ids that are probably one, but count as two: `12` and `12.0`, or `Scout` and `scout `."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from beliefwax.schemas.decoding.ids import KIND_OF
from beliefwax.schemas.wording import printable

_MOST_IDS = 50_000  # of each kind
_LONGEST_ID = 200
_MOST_WARNINGS = 20
_EXACT = ("command:", "file:")  # the importers' places: `go fmt` and `gofmt` are two commands
_SPACE = re.compile(r"[\s\x01\u200b\u2060\ufeff]+")
_FLOAT = re.compile(r"(\0-?[0-9]+)\.0+(?=\0)")


class Lookalikes:
    """Remembers the first spelling of each id, up to a limit. Later ids are still compared."""

    def __init__(self) -> None:
        self._first: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._seen: dict[str, pa.Array] = {}
        self._told: set[tuple[str, str]] = set()

    def check(self, events: pa.RecordBatch) -> list[str]:
        """Warnings about this batch. None is given twice."""
        warnings = []
        for field in events.schema.names if len(self._told) < _MOST_WARNINGS else ():
            for kind, one, other in self._pairs(field, events[field]):
                if (told := (kind, _folded([one])[0])) in self._told:
                    continue
                self._told.add(told)
                warnings.append(_warning(kind, one, other))
                if len(self._told) == _MOST_WARNINGS:
                    return [*warnings, "More ids may differ only in their spelling."]
        return warnings

    def _pairs(self, field: str, column: pa.Array) -> Iterator[tuple[str, str, str]]:
        if field not in KIND_OF or not (ids := self._unseen(KIND_OF[field], column)):
            return
        kind = KIND_OF[field]
        first = self._first[kind]
        look_up = first.setdefault if len(first) < _MOST_IDS else first.get
        earlier = list(map(look_up, _folded(ids), ids))
        if earlier != ids:
            yield from ((kind, a, b) for a, b in zip(earlier, ids, strict=True) if a != b)
        # The twin of a damaged id may have come in another run, or to another worker.
        joined = "\0".join(["", *ids, ""])
        if (clean := _cleaned(joined)) != joined:
            pairs = zip(clean.split("\0"), joined.split("\0"), strict=True)
            yield next((kind, tidy, given) for tidy, given in pairs if tidy != given)

    def _unseen(self, kind: str, column: pa.Array) -> list[str]:
        """Found by Arrow, since making Python's strings would cost several times as much."""
        if column.null_count == len(column):
            return []
        column, seen = column.drop_null(), self._seen.get(kind, column[:0])
        unseen = column.filter(pc.invert(pc.is_in(column, seen))).unique()
        unseen = unseen.filter(pc.less_equal(pc.binary_length(unseen), _LONGEST_ID))
        if len(unseen) and len(seen) < _MOST_IDS:
            self._seen[kind] = pa.concat_arrays([seen, unseen])
        return [each for each in unseen.to_pylist() if not each.startswith(_EXACT)]


def _folded(ids: list[str]) -> list[str]:
    """All in one text, since a step in Python for each id would cost more than its decoding."""
    joined = "\0".join(["", *ids, ""])
    if joined.count("\0") > len(ids) + 1:
        return _folded([text.replace("\0", "\1") for text in ids])
    joined = unicodedata.normalize("NFKC", joined).casefold()
    return _whole_numbers(_SPACE.sub("", joined)).split("\0")[1:-1]


def _cleaned(joined: str) -> str:
    if " \0" in joined or "\0 " in joined:
        joined = "\0".join(text.strip() for text in joined.split("\0"))
    return _whole_numbers(unicodedata.normalize("NFC", joined))


def _whole_numbers(joined: str) -> str:
    return _FLOAT.sub(r"\1", joined) if ".0" in joined else joined


def _warning(kind: str, one: str, other: str) -> str:
    if _whole_numbers(f"\0{one}\0") == _whole_numbers(f"\0{other}\0"):
        how = "in `.0`, which pandas adds where a column of integers has gaps"
    elif one.casefold() == other.casefold():
        how = "in letter case"
    elif _SPACE.sub("", one) == _SPACE.sub("", other):
        how = "in spaces"
    elif unicodedata.normalize("NFKC", one) == unicodedata.normalize("NFKC", other):
        how = f"in Unicode form ({one!a}, {other!a})"
    else:
        how = "in case, spaces or Unicode form"
    return printable(
        f"The {kind} `{other}` does not count as `{one}`, though they differ only {how}."
    )
