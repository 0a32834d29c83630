"""Lists and objects as databases print them in a cell, which is seldom JSON.

`{a,"b c",NULL}`, `[a, 'b, c']`, `{'a': 1, 'b': NULL}`, `{a=1}`, `{a -> 1}` and `"a"=>"1"` share
one grammar: brackets, commas, optional quotes, and some mark between a key and its value.
"""

import re
from typing import Any

import msgspec

_QUOTED = r"""'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+\""""
_KEY = re.compile(rf"""\s*+({_QUOTED}|[^,:=\[\]{{}}'"]+?)\s*+(?:=>|->|[:=])""", re.DOTALL)
_VALUE = re.compile(rf"""\s*+({_QUOTED}|[\[{{]|(?!['"])[^,\[\]{{}}]*+)\s*+""", re.DOTALL)
_END = re.compile(r"\s*+([,\]}]?)")
_ESCAPE = r"""\\(u[0-9a-f]{4}|x[0-9a-f]{2}|[nrt\\'"])"""
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_NUMPY = re.compile(r"np\.\w+\((.*)\)")
_WORDS = {"true": True, "false": False} | dict.fromkeys(("null", "none", "nan"))
_DEEPEST = 32
_LONGEST = 64 * 1024


def read_list(text: str) -> list[str] | None:
    """The texts between `[]` or `{}`, without the nulls. None if it is no such list."""
    items = _read(f"[{text[1:-1]}]", typed=False)
    if items is None or any(isinstance(item, list | dict) for item in items):
        return None
    return [item for item in items if item is not None]


def read_nested(text: str) -> Any:
    """A list or an object, with numbers and booleans where they are not quoted. Else None."""
    is_hstore = text.startswith('"')
    return _read(f"{{{text}}}" if is_hstore else text, typed=True)


def _read(text: str, *, typed: bool) -> Any:
    if len(text) > _LONGEST or not text.startswith(("[", "{")):
        return None
    try:
        value, end = _value(text, 0, 0, typed)
    except ValueError:
        return None
    return value if end == len(text) else None


def _value(text: str, at: int, depth: int, typed: bool) -> tuple[Any, int]:
    """The value that starts here, and where it ends."""
    token, at = _take(_VALUE, text, at)
    if token not in ("[", "{"):
        return _scalar(token.rstrip(), typed), at
    if depth == _DEEPEST:
        raise ValueError("nested too deeply")
    closer = "]" if token == "[" else "}"
    keys, items = [], []
    mark, at = (closer, at + 1) if text.startswith(closer, at) else (",", at)
    while mark == ",":
        if closer == "}":
            key, at = _take(_KEY, text, at)
            keys.append(_unquoted(key))
        item, at = _value(text, at, depth + 1, typed)
        items.append(item)
        mark, at = _take(_END, text, at)
    if mark != closer:
        raise ValueError("a bracket is not closed")
    if closer == "]":
        return items, at
    return {key: item for key, item in zip(keys, items, strict=True) if item is not None}, at


def _take(pattern: re.Pattern[str], text: str, at: int) -> tuple[str, int]:
    found = pattern.match(text, at)
    if found is None:
        raise ValueError("not in the grammar")
    return found[1], found.end()


def _scalar(token: str, typed: bool) -> Any:
    if token in ("", "NULL", "null"):
        return None
    if not typed or token[0] in "'\"":
        return _unquoted(token)
    token = number[1] if (number := _NUMPY.fullmatch(token)) else token
    try:
        return msgspec.json.decode(token, type=int | float)
    except msgspec.DecodeError:
        return _WORDS.get(token.lower(), token)


def _unquoted(token: str) -> str:
    quote = token[0]
    if quote not in "'\"":
        return token

    def unescaped(escape: re.Match[str]) -> str:
        code = escape[1] or quote
        character = chr(int(code[1:], 16)) if code[1:] else _ESCAPED.get(code, code)
        return "\ufffd" if "\ud800" <= character <= "\udfff" else character

    return re.sub(f"{_ESCAPE}|{quote}{quote}", unescaped, token[1:-1])
