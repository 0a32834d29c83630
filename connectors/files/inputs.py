"""The files and pipes that a command names, and how they are to be read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from beliefwax.connectors.files.formats.chunks import STDIN, InputFile, mention
from beliefwax.connectors.files.layout import above_partitions, partition_values
from beliefwax.connectors.mapping.spec import Map
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.errors import BeliefwaxError


@dataclass(frozen=True)
class FileInputs:
    arguments: tuple[str, ...] = ()
    """Each is `PATH` or `STREAM=PATH`, where `-` is standard input."""
    map: Map = field(default_factory=dict)
    follow: bool = False
    backslash_quotes: bool = False

    @cached_property
    def paths(self) -> list[tuple[str | None, Path]]:
        """Each with its stream, if that was given."""
        return list(map(_split, self.arguments))

    @cached_property
    def named(self) -> frozenset[Path]:
        """The same paths in full."""
        return frozenset(path.resolve() for _, path in self.paths)

    def streams_of(self, path: Path) -> list[str]:
        """Those that a file feeds when none was given. None where that is in doubt."""
        folder = path.absolute().parent
        names = [name.lower() for name in (path.name, folder.name, above_partitions(folder).name)]
        if self.map:
            stems = (name.partition(".")[0] for name in names)
            return next(([stem] for stem in stems if stem in self.map), list(self.map))
        for name in names:
            if streams := [stream for stream in STREAMS if stream in name]:
                return streams if len(streams) == 1 else []
        return []

    def file(self, path: Path, stream: str, say: Callable[[str], None] = mention) -> InputFile:
        constants = partition_values(path, self.named)
        return InputFile(
            path,
            stream,
            say,
            needs=frozenset(self.map[stream].columns) if stream in self.map else None,
            constants=constants,
            backslash_quotes=self.backslash_quotes,
        )


def _split(argument: str) -> tuple[str | None, Path]:
    name, equals, rest = argument.partition("=")
    if not argument or (equals and not rest and name.lower() in STREAMS):
        # As from an unset shell variable. `Path` would take it for the current folder.
        raise BeliefwaxError(f"`{argument}`: the path is empty; for the current folder, give `.`")
    if equals and name.lower() in STREAMS:
        return name.lower(), STDIN if rest == "-" else Path(rest).expanduser()
    if equals and name.isalpha() and not Path(argument).exists():
        raise BeliefwaxError(f"{argument}: `{name}` is not a stream; use {', '.join(STREAMS)}")
    return None, STDIN if argument == "-" else Path(argument)
