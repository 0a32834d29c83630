"""A store's folder: where things are, and its manifest."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from beliefwax.connectors.store.durable import replacing
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import Instant
from beliefwax.schemas.forgetting.subjects import Subject
from beliefwax.schemas.forgetting.words import ruled_words
from beliefwax.schemas.rules import Rules, Table, detail_impacts, rules_from

if TYPE_CHECKING:
    from beliefwax.schemas.forgetting.eraser import Eraser

FORMAT = 2


class _Versioned(msgspec.Struct):
    format: int


Mark = dict[str, tuple[str, int]]
"""A place in a ledger: for each writer, its newest file and the rows that it had."""


class Pruned(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `prune` and `--keep` have taken from a store. The dicts are by ledger."""

    generation: int = 0
    rewrites: int = 0
    """How often `prune` has merged files. `--keep` only drops whole ones."""
    before: Instant | None = None
    rows: dict[str, int] = {}
    summaries: dict[str, str] = {}
    """The file in pruned/ that holds what outlives the rows."""
    ends: dict[str, Mark] = {}
    """Files up to here are pruned, though they may still be in tables/ for a reader's sake."""
    windows: dict[str, float] = {}
    """The rules under `[query]` that bound what the summaries hold."""
    sessions_before: Instant | None = None
    """The cut that a run applies to the queen's state."""
    arrivals: list[tuple[Instant, Instant]] = []
    """Cuts to come: when some of the queen's lines were written, and the latest time in them."""

    def covers(self, ledger: str, name: str) -> bool:
        end = self.ends.get(ledger, {}).get(name[:2])
        return end is not None and ledger_file_name(0, 0, 0) < name <= end[0]


class Manifest(_Versioned):
    """The content of store.json."""

    id: str
    """Ties recovery state and saved aggregates to this store."""
    created_ms: int
    shards: int
    runs: int
    source_partitions: list[str]
    """Every partition that a run has listed. Bytewax panics if one in its state is not listed."""
    rules: Table
    defaults: Table = {}
    """The default rules when the store was made, to tell a user's changes from a release's."""
    first_format: int = 1
    events_from_run: int | None = None
    """From this run on, every event is kept. None while they are not."""
    events_left_out: str | None = None
    """Why else the kept events are not all that the store's inputs held."""
    pruned: Pruned = msgspec.field(default_factory=Pruned)
    salt: str = ""
    forgotten: list[Subject] = []
    replayed_subjects: int = 0
    """How many of those were forgotten before the replay that made this store."""

    @property
    def edition(self) -> tuple[str, int, int, int]:
        """Changes when ledger files are rewritten, which takes the meaning from a `Mark`."""
        return self.id, self.format, self.pruned.rewrites, len(self.forgotten)

    def eraser(self, subjects: int | None = None) -> "Eraser | None":
        """For all that is forgotten, or the first `subjects`."""
        if not (forgotten := self.forgotten[:subjects]):
            return None
        from beliefwax.schemas.forgetting.eraser import Eraser  # loads Arrow

        return Eraser(self.salt, forgotten, ruled_words(self.rules))

    def text(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def pinned_rules(self) -> Rules:
        if self.format == 1:  # which read an absent detail as 0
            for impact in detail_impacts(self.rules).values():
                impact["default"] = 0.0
        return rules_from(self.rules, "store.json")


@dataclass(frozen=True)
class StoreFolder:
    path: Path

    def __post_init__(self) -> None:
        require_local(self.path)

    @property
    def manifest_file(self) -> Path:
        return self.path / "store.json"

    @property
    def transaction_file(self) -> Path:
        """It stands while a change to many files is committed and not yet finished."""
        return self.path / "transaction"

    @property
    def exports_file(self) -> Path:
        return self.path / "exports.json"

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    @property
    def staging(self) -> Path:
        return self.path / "staging"

    @property
    def results(self) -> Path:
        return self.path / "results"

    @property
    def cache(self) -> Path:
        """What is derived from the ledgers, and may be deleted at any time."""
        return self.path / "cache"

    @property
    def pruned(self) -> Path:
        """What outlives the pruned rows of each ledger."""
        return self.path / "pruned"

    @property
    def checkpoints(self) -> Path:
        """The shards' saved state, into which the recovery state points."""
        return self.path / "checkpoints"

    @property
    def imported(self) -> Path:
        """What `import` has handed to the store, and the index that keeps it from repeating."""
        return self.path / "imported"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def locks(self) -> Path:
        return self.path / "locks"

    def ledger_files(self, ledger: str, less: Pruned | None = None) -> list[Path]:
        """A ledger's published files. Those of one writer sort from oldest to newest."""
        files = sorted((self.tables / ledger).glob("*.parquet"))
        return [file for file in files if not (less and less.covers(ledger, file.name))]

    def manifest(self) -> Manifest | None:
        """None where there is no store yet. Refuses a newer format."""
        try:
            text = self.manifest_file.read_bytes()
            found = msgspec.json.decode(text, type=_Versioned).format
            if found > FORMAT:
                raise BeliefwaxError(
                    f"{self.path}: the store has format {found}, and this beliefwax reads up to "
                    f"format {FORMAT}; upgrade beliefwax, or use another --store"
                )
            return msgspec.json.decode(text, type=Manifest)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise BeliefwaxError(
                f"{self.manifest_file}: damaged ({error}); restore it, or use another --store"
            ) from error

    def existing_manifest(self) -> Manifest:
        """For reading a store. Refuses one that is half way through a change."""
        if self.transaction_file.exists():
            raise BeliefwaxError(
                f"{self.path}: a backup, forget or prune is under way here, or was cut short; "
                "wait for it, or run it again"
            )
        if (manifest := self.manifest()) is None:
            raise BeliefwaxError(
                f"{self.path}: no store here; name one with --store, "
                "or make one with `beliefwax run` or `beliefwax demo`"
            )
        return manifest

    def save(self, manifest: Manifest) -> None:
        with replacing(self.manifest_file) as scratch:
            scratch.write_bytes(manifest.text())

    def clear(self) -> None:
        """Delete what runs have written. The manifest stays, so a crash here leaves a store."""
        for folder in (
            self.imported,
            self.cache,
            self.results,
            self.tables,
            self.pruned,
            self.staging,
            self.checkpoints,
        ):
            if folder.exists():
                shutil.rmtree(folder)
        self.exports_file.unlink(missing_ok=True)


def require_local(path: Path) -> None:
    """`Path` would take s3://bucket for a folder named `s3:`."""
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]*):/", f"{path}/")
    if scheme and not path.exists():
        raise BeliefwaxError(
            f"{scheme[1]}:// is a URL, and a store needs a folder on a local or mounted disk; "
            "give one, and copy its tables/ from there"
        )


def ledger_file_name(run: int, writer: int, number: int) -> str:
    return f"{writer:02}-{run:06}-{number:06}.parquet"


def name_parts(name: str) -> tuple[int, int, int]:
    """A ledger file's run, writer and number."""
    if not (parts := re.fullmatch(r"(\d+)-(\d+)-(\d+)\.parquet", name)):
        raise BeliefwaxError(f"{name} is in a ledger, but no run wrote it; move it out of tables/")
    return int(parts[2]), int(parts[1]), int(parts[3])


def may_grow(files: list[Path]) -> set[Path]:
    """Of a ledger's files, those that a writer may yet replace with a longer version."""
    return set({file.name[:2]: file for file in files}.values())
