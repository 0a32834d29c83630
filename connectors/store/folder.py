"""A store's folder: where things are, and its manifest."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from beliefwax.connectors.store.durable import replacing
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.rules import Rules, Table, rules_from

FORMAT = 1


class _Versioned(msgspec.Struct):
    format: int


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

    def pinned_rules(self) -> Rules:
        return rules_from(self.rules, "store.json")


@dataclass(frozen=True)
class StoreFolder:
    path: Path

    @property
    def manifest_file(self) -> Path:
        return self.path / "store.json"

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
    def state(self) -> Path:
        return self.path / "state"

    @property
    def locks(self) -> Path:
        return self.path / "locks"

    def ledger_files(self, ledger: str) -> list[Path]:
        """A ledger's published files. Those of one writer sort from oldest to newest."""
        return sorted((self.tables / ledger).glob("*.parquet"))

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

    def save(self, manifest: Manifest) -> None:
        with replacing(self.manifest_file) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")

    def clear(self) -> None:
        """Delete what runs have written. The manifest stays, so a crash here leaves a store."""
        for folder in (self.cache, self.results, self.tables, self.staging):
            if folder.exists():
                shutil.rmtree(folder)


def ledger_file_name(run: int, writer: int, number: int) -> str:
    return f"{writer:02}-{run:06}-{number:06}.parquet"


def may_grow(files: list[Path]) -> set[Path]:
    """Of a ledger's files, those that a writer may yet replace with a longer version."""
    return set({file.name[:2]: file for file in files}.values())
