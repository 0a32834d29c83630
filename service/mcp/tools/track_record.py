"""How a tool, a command or a file has done, asked for as a coding agent knows it."""

from itertools import takewhile
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta, Struct

from beliefwax.analytics.catalog import RESULTS
from beliefwax.producer.importers.calls import command_place, file_place, tool_place
from beliefwax.producer.importers.privacy import clean_text
from beliefwax.producer.importers.shell import short_name
from beliefwax.producer.importers.workspace import NOWHERE, Workspace
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.events import doc
from beliefwax.service.live import LiveStore
from beliefwax.service.mcp.replies import Reply, Section
from beliefwax.service.mcp.tool import Backend, Tool

_LEGEND = (
    "`calls` counts logged calls in each repository; `rate` is the share that failed, between "
    "`rate_low` and `rate_high` with 95% confidence; `rejected` were refused by a person. "
)
_PULLS = (
    "`track record` covers the episodes under one name, whoever recorded them; `mean` is their "
    "average effect, from -1 (bad) to 1 (good)."
)
_GUESSED = "No file has exactly that path in a known repository; these have paths that end alike."
_MAX_PATH = 4096

File = tuple[str | None, str]
"""A repository, and a path in it."""


class LookUp(Struct, kw_only=True):
    command: Annotated[
        str | None, doc("A shell command as you would run it, such as `cd api && go test ./...`.")
    ] = None
    file: Annotated[
        Annotated[str, Meta(max_length=_MAX_PATH)] | None,
        doc("A file's path: absolute, or from the top of its repository."),
    ] = None
    tool: Annotated[str | None, doc("A tool's name, such as Bash, Edit or apply_patch.")] = None
    place: Annotated[str | None, doc("Any other place, by its name in the store.")] = None
    repo: Annotated[str | None, doc("Only this repository, by name. By default, all.")] = None


async def look_up(backend: Backend, given: LookUp) -> Reply:
    if not (given.command or given.file or given.tool or given.place):
        raise BeliefwaxError(
            "give a `command`, `file`, `tool` or `place`; for what fails most, call `query` with "
            'name "tools" and by ["command"]'
        )
    return await backend.store.compute(lambda: _look_up(backend.store, given))


def _look_up(store: LiveStore, given: LookUp) -> Reply:
    sections, warnings = [], []
    # An agent that records its own episodes may have named their place in its own words.
    places = [name for name in (given.place, given.command, given.file, given.tool) if name]

    def add_calls(by: str, names: list[str], repos: list[str] | str | None = given.repo) -> None:
        calls, own = store.answer("tools", by=[by, "repo"], repo=repos, **{by: names})
        sections.append(Section(f"calls by {by}", calls))
        warnings.extend(own)

    if given.tool:
        add_calls("tool", [given.tool])
        places.append(tool_place(given.tool))
    if given.command:
        command = clean_text("command", short_name(given.command) or given.command)
        add_calls("command", [command])
        places += [command, command_place(command)]
    if given.file:
        files, is_exact = files_meant(given.file, _known_files(store, given.repo))
        if files:
            repos = [repo for repo, _ in files if repo]
            add_calls("file", [file for _, file in files], repos or None)
            places += [file_place(*file) for file in files]
            warnings += [_GUESSED] * (not is_exact)
    record = store.answer("track-record", place=places, dimension="overall").rows
    if given.place and given.place not in record["place"]:
        warnings += store.answer("track-record", place=given.place).warnings  # the nearest names
    has_calls = any(section.rows.height for section in sections)
    if not (has_calls or record.height):
        return Reply("There is no record of this: nothing for it, nor against it.", [], warnings)
    sections.append(Section("track record", record.drop("dimension")))
    return Reply(_LEGEND * has_calls + _PULLS, sections, warnings if has_calls else [])


def _known_files(store: LiveStore, repo: str | None) -> set[File]:
    names = RESULTS["tools"].names
    assert names is not None
    with store.view() as ledgers:
        files = names(ledgers).select("repo", "file").drop_nulls("file").unique().collect()
    return set((files.filter(repo=repo) if repo else files).iter_rows())


def files_meant(path: str, known: set[File]) -> tuple[list[File], bool]:
    """The logged files that a path may mean, and whether that is certain.

    It goes by the text alone, since the path may be on another machine.
    """
    path = NOWHERE.file(path)
    cleaned = clean_text("file", path)
    if same := [file for file in known if file[1] == cleaned]:
        return same, True
    folders = PurePosixPath(path).parents[-2::-1]
    as_tops = [(top.name, Workspace(str(top), None).file(path)) for top in folders]
    if in_their_repos := list(known.intersection(as_tops)):
        return in_their_repos, True
    repos = {repo for repo, _ in known}
    # A clone's folder need not have its repository's name.
    for _, inside in takewhile(lambda top: top[0] not in repos, as_tops):
        if alike := [file for file in known if file[1] == inside]:
            return alike, False
    return [file for file in known if file[1].endswith(f"/{cleaned}")], False


TOOL = Tool(
    "check_track_record",
    "Check a track record",
    "Before you run a command, edit a file or use a tool, see how it has gone for other agents "
    "and in earlier sessions: how often it failed, its commonest error, and whether people "
    "refused it. Give the command line or path as you have it. Give at least one argument.",
    LookUp,
    look_up,
)
