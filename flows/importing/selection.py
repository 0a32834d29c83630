"""From the words on a command line to the logs and repositories to import."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from beliefwax.producer.importers.git import Git
from beliefwax.producer.importers.sources import READERS, log_files, recognise
from beliefwax.producer.importers.workspace import workspace_at
from beliefwax.schemas.errors import BeliefwaxError

SOURCES = (*READERS, Git.source)


@dataclass(frozen=True)
class Selection:
    sources: tuple[str, ...]
    logs: tuple[Path, ...] = ()
    clones: tuple[Path, ...] = ()
    with_named_clones: bool = False
    """Also read the repositories that logs have named."""


def select(arguments: Sequence[str], *, follow: bool = False) -> Selection:
    """`[SOURCE] [PATH...]`. Unless following, there must be something to read."""
    source = arguments[0] if arguments and arguments[0] in SOURCES else None
    paths = tuple(_existing(word, source) for word in arguments[source is not None :])
    if source == Git.source:
        here = [] if paths else [workspace_at(str(Path.cwd())).clone]
        clones = (*map(_clone_at, paths), *filter(None, here))
        return Selection((source,), clones=clones, with_named_clones=not paths)
    sources = (source,) if source else SOURCES
    readers = [READERS[name] for name in sources if name in READERS]
    logs = paths or tuple(folder for reader in readers for folder in reader.folders())
    if not logs:
        raise BeliefwaxError(f"{source} has no usual place; give the files that a collector wrote")
    clones = () if source else tuple(path for path in paths if (path / ".git").exists())
    if not (follow or clones or _holds_log(logs, sources)):
        raise BeliefwaxError(
            f"found no {source or 'coding agent'} logs in {', '.join(map(str, logs))}; give the "
            "logs' files or folders, with no source to have their format recognised"
        )
    return Selection(sources, logs, clones, with_named_clones=source is None)


def _existing(word: str, source: str | None) -> Path:
    if not word or not Path(word).expanduser().exists():
        hint = "" if source else f", and no source ({', '.join(SOURCES)})"
        raise BeliefwaxError(f"`{word}`: no such file or folder{hint}; check the spelling")
    return Path(word).expanduser()


def _clone_at(path: Path) -> Path:
    """A work tree stands for its own HEAD. A bare repository has none."""
    workspace = workspace_at(str(path.resolve()))
    if (path / "HEAD").is_file() and (path / "objects").is_dir():
        return path
    if workspace.clone is None:
        raise BeliefwaxError(
            f"{path}: not a repository that git will read; try `git -C {path} log`"
        )
    return Path(workspace.root)


def _holds_log(paths: Sequence[Path], sources: Sequence[str]) -> bool:
    for file in log_files(paths):
        with suppress(OSError):
            if (found := recognise(file)) and found.source in sources:
                return True
    return False
