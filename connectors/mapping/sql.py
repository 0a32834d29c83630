"""A map's SQL, checked and spelt out word by word before Polars sees it.

Polars cannot name an expression's columns without knowing their types, and it opens the files that
a subquery names even while it parses. So it is given only the words that are found here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from beliefwax.schemas.errors import BeliefwaxError

_TEXT = r"'(?:[^']|'')*'"
_NAME = r'(?:[^\W\d]\w*|"(?:[^"]|"")+"|`[^`]+`)'
_TOKEN = re.compile(
    rf"--.*|/\*(?s:.*?)\*/|\s+"
    rf"|({_TEXT}|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|{_NAME}(?:\.{_NAME}|\s*->>?\s*{_TEXT})*"
    r"|::|\|\||<=>|<>|//|\^@|!?~~?\*?|[<>!=]=|[-+*/%<>=&|^(),\[\]])"
)
_LONGEST = 10_000
_DEEPEST = 32

_COMPARISONS = {"=", "==", "<>", "!=", "<", ">", "<=", ">=", "<=>", "IN", "BETWEEN"}
_VALUES = {"NULL", "TRUE", "FALSE"}
_PREFIXES = {"NOT", "CASE", "WHEN", "BOTH", "LEADING", "TRAILING"}
_INFIXES = {"AND", "OR", "XOR", "LIKE", "ILIKE", "RLIKE", "REGEXP", "BETWEEN", "IN", "FROM", "FOR"}
_INFIXES |= {"WHEN", "THEN", "ELSE"}
_TEXT_TYPES = {"VARCHAR", "TEXT", "STRING", "CHAR"}
_FOR_ANY_TYPE = {"COALESCE", "IFNULL", "IF", "CONCAT", "CONCAT_WS", "TRY_CAST", "CAST"}
_MAY_SKIP_OR_GUESS = {"CASE", "IF", "IFNULL", "COALESCE", "AND", "OR"}
_MAY_SKIP_OR_GUESS |= {"DATE", "DATETIME", "TIME", "TIMESTAMP"}

_QUERY = "a subquery is not allowed: a map reads one row at a time, and no file"
_REFUSED = {
    r"SELECT\(?|(FROM|WITH|TABLE|VALUES|READ_.*|SCAN_.*)\(": _QUERY,
    r"\)OVER\(?": "a window is not allowed, since its result would depend on the batches",
    r"(UNNEST|EXPLODE|COLUMNS)\(": "it must give one value for each row",
    r"(NOW|RAND|RANDOM|UUID)\(|(CURRENT_|LOCAL)(DATE|TIME|TIMESTAMP)\(?": (
        "the clock and chance are not allowed, since a restart would give other events"
    ),
}


@dataclass(frozen=True)
class Expression:
    place: str
    """The map and the key, for messages."""
    sql: str
    """With single spaces, keywords in capitals and every column in double quotes."""
    columns: tuple[str, ...]
    """A nested one is named by its path, such as `user.name`."""
    typed: frozenset[str]
    """Columns that it compares, casts or computes with, which Polars might do to text unasked."""

    @property
    def is_column(self) -> bool:
        return len(self.columns) == 1 and self.sql == quoted(self.columns[0])

    def casts_to_time(self, column: str) -> bool:
        cast = rf"{re.escape(quoted(column))} (AS|::) (DATE|DATETIME|TIMESTAMP)\b"
        return column in self.typed and re.search(cast, self.sql) is not None

    def error(self, cause: str) -> BeliefwaxError:
        return BeliefwaxError(f"{self.place}: {cause}")


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def parse(source: str, place: str) -> Expression:
    """Refuses what a map may not hold. Polars judges the grammar later."""
    try:
        return _parse(list(_tokens(source)), place)
    except ValueError as error:
        raise BeliefwaxError(f"{place}: {error}") from None


def parse_keys(source: str, place: str) -> list[tuple[Expression, bool]]:
    """The keys of an ORDER BY, each with whether it descends."""
    keys: list[list[str]] = [[]]
    depth = 0
    for word in _tokens(parse(source, place).sql):
        depth += (word in ("(", "[")) - (word in (")", "]"))
        if word == "," and not depth:
            keys.append([])
        else:
            keys[-1].append(word)
    return [
        (parse(" ".join(w for w in key if w not in ("ASC", "DESC")), place), "DESC" in key)
        for key in keys
    ]


def failure_tests(expression: Expression) -> list[Expression]:
    """For each CAST and STRPTIME that every row must pass, SQL that is true where it fails."""
    words = list(_tokens(expression.sql))
    if _MAY_SKIP_OR_GUESS.intersection(words):
        return []
    lenient = [f"TRY_{word}" if word in ("CAST", "STRPTIME") else word for word in words]
    tests = []
    for start in reversed([at for at, word in enumerate(words) if word != lenient[at]]):
        depths = list(accumulate((w in ("(", "[")) - (w in (")", "]")) for w in words[start:]))
        call = lenient[start : start + depths.index(0, 1) + 1]
        end = next(at for at, w in enumerate(call) if w in ("AS", ",") and depths[at] == 1)
        sql = f"({' '.join(call[2:end])}) IS NOT NULL AND {' '.join(call)} IS NULL"
        tests.append(replace(expression, sql=sql))
    return tests


def _parse(tokens: list[str], place: str) -> Expression:
    words = [token.upper() if token.isidentifier() else token for token in tokens]
    columns: dict[str, None] = {}
    typed: set[str] = set()
    groups: list[tuple[str, set[str]]] = [("", set())]  # each open bracket's function and columns
    latest: set[str] = set()  # the columns of the value that has just ended
    wants_value, function = True, ""
    for at, word in enumerate(words):
        before, after = words[max(0, at - 2) : at], words[at + 1 : at + 3]
        is_call = bool(after) and after[0][0] in "('"
        _check(word, before, is_call and (wants_value or word != "FROM"))
        is_call = is_call and wants_value
        if wants_value and not is_call and _is_column(word, before, after):
            column = _path(tokens[at])
            words[at], columns[column], latest, wants_value = quoted(column), None, {column}, False
            groups[-1][1].add(column)
            if _needs_type(groups[-1][0], before, after):
                typed.add(column)
            continue
        if word in _COMPARISONS:
            typed |= latest
        latest = latest if word == "NOT" else set()
        if word in ("(", "["):
            groups.append((function, set()))
        elif word in (")", "]"):
            _, latest = groups.pop()
            if not groups:
                raise ValueError(f"a `{word}` closes nothing")
            groups[-1][1].update(latest)
        if len(groups) > _DEEPEST:
            raise ValueError(f"its brackets are nested deeper than the limit of {_DEEPEST}")
        function = word if is_call and word.isidentifier() and word not in _PREFIXES else ""
        wants_value = _wants_value(word, wants_value)
    if len(groups) > 1:
        raise ValueError("a bracket is not closed")
    if not words:
        raise ValueError("it is empty")
    return Expression(place, " ".join(words), tuple(columns), frozenset(typed))


def _tokens(source: str) -> Iterator[str]:
    if len(source) > _LONGEST:
        raise ValueError(f"it is longer than the limit of {_LONGEST:,} characters")
    at = 0
    while at < len(source):
        token = _TOKEN.match(source, at)
        if token is None:
            raise ValueError(f"cannot read the SQL from `{source[at : at + 20]}` on")
        if token[1]:
            yield token[1]
        at = token.end()


def _check(word: str, before: list[str], is_call: bool) -> None:
    spelt = ")" * (before[-1:] == [")"] and word == "OVER") + word + "(" * is_call
    for pattern, why in _REFUSED.items():
        if re.fullmatch(pattern, spelt):
            raise ValueError(why)


def _is_column(word: str, before: list[str], after: list[str]) -> bool:
    """Of a word that stands where a value is due."""
    is_keyword = word in _VALUES | _PREFIXES or [word, *after[:1]] == ["ARRAY", "["]
    return bool(re.match(_NAME, word)) and not is_keyword and before != ["EXTRACT", "("]


def _needs_type(function: str, before: list[str], after: list[str]) -> bool:
    if after[:1] in (["::"], ["AS"]):
        return function != "TRY_CAST" and not _TEXT_TYPES.intersection(after)
    return bool(_COMPARISONS.intersection(before[-1:])) or function not in {"", *_FOR_ANY_TYPE}


def _wants_value(word: str, wanted: bool) -> bool:
    """Whether a value comes after this word, which is no column."""
    if word.isidentifier():
        return word in (_PREFIXES if wanted else _INFIXES)
    return word not in (")", "]", "::") and not re.match(r"[\d.']", word)


def _path(token: str) -> str:
    parts = re.findall(f"{_NAME}|{_TEXT}", token)
    return ".".join(
        part[1:-1].replace(part[0] * 2, part[0]) if part[0] in "\"'`" else part for part in parts
    )
