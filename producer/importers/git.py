"""Merges and regrets, from the commits that hold sessions' work.

A commit holds a session's work if it adds lines that the session's edits wrote, which survives a
rebase or a squash, or if the session's own `git commit` made it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from beliefwax.producer.importers.history import Commit, commits, origins
from beliefwax.producer.importers.notes import DAY, Author, digest
from beliefwax.producer.importers.reader import Context
from beliefwax.producer.importers.repository import GitError, git
from beliefwax.producer.importers.workspace import workspace_at
from beliefwax.schemas.events import Event
from beliefwax.schemas.queen import Merge, Veto

_QUICK_FIX_WITHIN = 7 * DAY
_COMMITTED_WITHIN = 14 * DAY
_CLOCK_SKEW = 60
_ENOUGH_LINES = 3

_FIX = re.compile(
    r"(?i)\b(fix(e[sd]|ing|up)?|(bug|hot)fix|bug|regression|broken?|revert(s|ed)?)\b"
    r"|^(correct|repair|undo)\b"
)
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_BY_AGENT = r"^Co-authored-by:.*(claude|codex)"
_UNKNOWN_SESSION = "commit:"

_Work = dict[Author, dict[str, set[int]]]
"""The lines of one commit that each session wrote, by file."""


class Git:
    source = "git"

    def __init__(self, context: Context, clone: Path) -> None:
        self._context, self._notes = context, context.notes
        self._clone, self._repo = clone, workspace_at(str(clone)).name
        self._edits = lru_cache(maxsize=512)(self._notes.edits)
        self._work: dict[str, tuple[int, _Work]] = {}
        """With its time, for each commit that holds any."""
        self._latest: dict[int, int] = {}
        """When a session's line was last committed. It spares most fixes a `git blame`."""

    def read(self) -> Iterator[Event]:
        """Nothing, if neither HEAD nor the notes have changed since the last reading."""
        head = "".join(git(self._clone, "rev-list", "-1", "--ignore-missing", "HEAD", "--"))
        topic, state = f"read {self._clone}", f"{head} {self._notes.work_noted()}"
        if not head or self._notes.get(topic, str) == [state]:
            return
        landed: dict[tuple[str, str], int] = {}
        on_head = set()
        since = self._since(head)
        for commit in commits(self._clone, head, since) if since is not None else ():
            on_head.add(commit.hash)
            work = self._work_in(commit)
            yield from self._regrets(commit, work)
            if work:
                self._work[commit.hash] = commit.authored, work
            for author, files in work.items():
                landed[author.session, commit.hash] = commit.committed
                for lines in files.values():
                    self._latest.update(dict.fromkeys(lines, commit.authored))
        yield from self._merges(landed, on_head)
        self._notes.put(topic, "", state)

    def _since(self, head: str) -> float | None:
        marked = git(
            self._clone, "log", "--format=%ct", "-i", "-E", f"--grep={_BY_AGENT}", head, "--"
        )
        starts = [*map(float, marked), *filter(None, [self._notes.first_day()])]
        return max(0, min(starts) - DAY) if starts else None

    def _work_in(self, commit: Commit) -> _Work:
        written: _Work = defaultdict(lambda: defaultdict(set))
        for file, change in commit.changes.items():
            unclaimed = set(change.added)
            # Of two sessions that wrote the same line, the later one has it.
            for edit in sorted(self._edits(file), key=lambda edit: -edit.time):
                if -_CLOCK_SKEW <= commit.committed - edit.time <= _COMMITTED_WITHIN and (
                    lines := unclaimed.intersection(edit.hashes())
                ):
                    written[edit.author][file] |= lines
                    unclaimed -= lines
        committer = self._notes.committer(commit.hash)
        work = {
            a: files for a, files in written.items() if a == committer or _is_sure(commit, files)
        }
        if not work and committer is None and re.search(_BY_AGENT, commit.message, re.I | re.M):
            committer = Author(
                _UNKNOWN_SESSION + commit.hash[:12], self._context.engineer, self._repo
            )
        if committer is not None and not work:  # written through the shell
            return {committer: {file: change.added for file, change in commit.changes.items()}}
        return work if committer is None else {committer: {}} | work

    def _regrets(self, commit: Commit, own_work: _Work) -> Iterator[Veto]:
        undone: dict[Author, set[str]] = defaultdict(set)
        reverted = [hash for hash in _REVERTS.findall(commit.message) if hash in self._work]
        for hash in reverted:
            for author, files in self._work[hash][1].items():
                undone[author].update(files)
        if not reverted and _FIX.search(commit.subject):
            for author, file in self._fixed(commit):
                if author not in own_work:  # a session that corrects itself is still at work
                    undone[author].add(file)
        for author, names in undone.items():
            yield Veto(
                # Not the commit's hash, which a rebase would change.
                id=f"regret:{digest(f'{commit.authored} {commit.subject}') % 2**64:016x}",
                kind="regret",
                time=datetime.fromtimestamp(commit.authored, UTC),
                session=author.session,
                engineer=commit.author,
                owner=author.engineer,
                repo=author.repo,
                # Without the session's log, nothing says whether it had asked.
                strong=not author.session.startswith(_UNKNOWN_SESSION),
                correction=commit.subject,
                files=tuple(sorted(names)),
            )

    def _fixed(self, commit: Commit) -> Iterator[tuple[Author, str]]:
        moved = {line for change in commit.changes.values() for line in change.added}
        earliest = commit.authored - _QUICK_FIX_WITHIN
        for change in commit.changes.values():
            suspects = {
                number: line
                for number, line in change.removed.items()
                if line not in moved and self._latest.get(line, -1) >= earliest
            }
            if not suspects:
                continue
            try:
                written_in = origins(self._clone, commit, change.old_name, list(suspects))
            except GitError:  # a submodule, or a name that git had to quote
                continue
            for number, line in suspects.items():
                time, work = self._work.get(written_in.get(number, ""), (-1, {}))
                for author, files in work.items():
                    if time >= earliest and line in files.get(change.old_name, ()):
                        yield author, change.old_name

    def _merges(self, landed: dict[tuple[str, str], int], on_head: set[str]) -> Iterator[Merge]:
        """A commit that leaves HEAD, or comes back, does so at the time when that is seen."""
        topic, now = f"landed {self._clone}", datetime.now(UTC)
        before = {(s, c): was for s, c, was in self._notes.get(topic, tuple[str, str, bool])}
        for session, commit in landed | before:
            is_on_head, was = commit in on_head, before.get((session, commit))
            if is_on_head != was:
                self._notes.put(topic, f"{session} {commit}", (session, commit, is_on_head))
                is_first = was is None
                time = datetime.fromtimestamp(landed[session, commit], UTC) if is_first else now
                yield Merge(session=session, commit=commit, time=time, landed=is_on_head)


def _is_sure(commit: Commit, files: dict[str, set[int]]) -> bool:
    """Whether too much of a commit matches a session's edits for that to be chance."""
    changes = commit.changes
    telling = sum(len(lines & changes[file].significant) for file, lines in files.items())
    is_whole = all(change.added <= files.get(file, set()) for file, change in changes.items())
    fills_a_file = any(changes[f].significant and changes[f].significant <= files[f] for f in files)
    return telling >= _ENOUGH_LINES or is_whole or fills_a_file
