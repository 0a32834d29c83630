"""Where a store exports to, and how far each export has come.

The tables themselves hold the truth. This copy may lag behind it, and tells `forget` and `prune`
what they must reach or wait for.
"""

import msgspec

from beliefwax.connectors.store.durable import replacing
from beliefwax.connectors.store.folder import StoreFolder, name_parts
from beliefwax.schemas.errors import BeliefwaxError

Position = tuple[int, int, int]
"""In one writer's files of one ledger: the run and number of a file, and its rows so far."""
Exports = dict[str, dict[str, dict[int, Position]]]
"""By URL, ledger and writer."""


def read_exports(folder: StoreFolder) -> Exports:
    if not folder.exports_file.exists():
        return {}
    try:
        return msgspec.json.decode(folder.exports_file.read_bytes(), type=Exports)
    except msgspec.DecodeError as error:
        raise BeliefwaxError(
            f"{folder.exports_file}: damaged ({error}); delete it, and export to each lake again"
        ) from error


def save_exports(folder: StoreFolder, exports: Exports) -> None:
    """The caller holds the lock `export`."""
    if exports != read_exports(folder):
        with replacing(folder.exports_file) as scratch:
            scratch.write_bytes(msgspec.json.encode(exports))


def is_exported(exports: Exports, ledger: str, file_name: str, rows: int) -> bool:
    """Whether every export has taken all of a ledger's file."""
    run, writer, number = name_parts(file_name)
    reached = (own.get(ledger, {}).get(writer, (0, 0, 0)) for own in exports.values())
    return all(position >= (run, number, rows) for position in reached)
