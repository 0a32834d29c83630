"""The error for an input whose columns are not a stream's fields, or not a map's columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec

from beliefwax.connectors.files.formats import AnyChunk, Chunk, FileRecords, UnknownColumns
from beliefwax.connectors.files.formats.chunks import Incomplete, InputFile
from beliefwax.connectors.mapping.spec import required_fields
from beliefwax.connectors.mapping.starter import starter_map
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError

STARTER = ", with a map such as this:"

_LISTED_CHARACTERS = 400
_MOST_KEYS = 200
_MOST_RECORDS = 2000


@contextmanager
def advice_on_columns(origin: InputFile) -> Iterator[None]:
    try:
        yield
    except UnknownColumns as error:
        kind = Incomplete if isinstance(error, Incomplete) else BeliefwaxError
        if origin.needs is None:
            raise _with_starter(kind, str(error), origin, error.header) from error
        raise kind(
            f"{origin}: {lacking(origin, error.header)}; in SQL, a text goes in 'single quotes', "
            'and a name with spaces in "double quotes"'
        ) from error


def lacking(origin: InputFile, header: Sequence[str]) -> str:
    missing = _listed(sorted(set(origin.needs or ()) - {*header, *origin.constants}))
    return f"the map of {origin.stream} reads {missing}, but the columns are {_listed(header)}"


def check_keys(origin: InputFile, first: AnyChunk) -> None:
    """JSON has no header, so its first records stand in for one.

    Read as they are, they would all be dead letters, and the store would then refuse a map.
    """
    if not isinstance(first, Chunk):
        return
    keys: list[str] = []
    for count in (1, _MOST_RECORDS):
        keys = _keys(first.values[:count])
        if keys and not _misfits(origin, keys):
            return
    if keys and origin.needs is not None:
        origin.say(
            f"{origin}: the map reads {_listed(_misfits(origin, keys))}, which its first records "
            f"lack; they have {_listed(keys)}"
        )
    elif keys:
        which = origin.stream or "any stream"
        cause = f"{origin}: its fields ({_listed(keys)}) are not those of {which}"
        raise _with_starter(Incomplete, cause, origin, keys)


def check_columns(origin: InputFile) -> None:
    """Raise if the file holds the events of no stream."""
    with advice_on_columns(origin), FileRecords(origin) as file:
        while (chunk := file.next_chunk()) is not None:
            if chunk.size:
                return check_keys(origin, chunk)
    return None


def _misfits(origin: InputFile, keys: Sequence[str]) -> list[str]:
    """The map's columns that are not among the keys; with no map, all keys if they are foreign."""
    roots = {key.partition(".")[0] for key in keys} | set(origin.constants)
    if origin.needs is not None:
        return sorted(name for name in origin.needs if name.partition(".")[0] not in roots)
    if origin.stream:
        return list(keys) if _is_foreign(roots, origin.stream) else []
    # Any log may have the few fields that some stream requires, so most keys must be fields.
    streams = (s for s in STREAMS if len(_not_fields(roots, s)) <= len(roots) / 2)
    return list(keys) if all(_is_foreign(roots, stream) for stream in streams) else []


def _is_foreign(keys: set[str], stream: str) -> bool:
    required = set(required_fields(stream))
    return len(required & keys) <= len(required) / 2 and len(_not_fields(keys, stream)) > 1


def _not_fields(keys: set[str], stream: str) -> set[str]:
    return keys.difference(STREAMS[stream].__struct_encode_fields__)


def _keys(values: Sequence[bytes]) -> list[str]:
    """In the order of their first use. Those of an object one level down are given as paths."""
    keys: dict[str, None] = {}
    for value in values:
        with suppress(ValueError, RecursionError):
            for key, item in msgspec.json.decode(value, type=dict).items():
                inner = list(item)[:_MOST_KEYS] if isinstance(item, dict) else []
                keys |= dict.fromkeys([f"{key}.{name}" for name in inner] or [key])
    return list(keys)


def _with_starter(
    kind: type[BeliefwaxError], cause: str, origin: InputFile, header: Sequence[str]
) -> BeliefwaxError:
    cause = re.sub(r";? *(add or rename it, or )?give STREAM=PATH$", "", cause)
    error = kind(
        f"{cause}; give STREAM=PATH if it holds another stream, or give --map FILE to make events "
        f"of these columns{STARTER}"
    )
    for line in starter_map(origin.stream or "episodes", header):
        error.add_note(line)
    return error


def _listed(names: Sequence[str]) -> str:
    text = ", ".join(names)
    return text if len(text) <= _LISTED_CHARACTERS else f"{text[:_LISTED_CHARACTERS]}…"
