"""The repository in which a session works, and its files' names."""

import os
import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from beliefwax.producer.importers.repository import GitError, git
from beliefwax.producer.importers.secrets import without_homes

_WORKTREE = re.compile(r"/(?:\.claude/worktrees|\.worktrees)/.*")
_INNER_WORKTREE = re.compile(r"^(?:\.claude/worktrees|\.worktrees)/[^/]+/?")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")


class Workspace(NamedTuple):
    root: str
    """The top of the work tree."""
    name: str | None
    clone: Path | None = None
    """The main work tree, if it is on this machine."""

    def holds(self, path: str) -> bool:
        return bool(self.root) and f"{_slashed(path)}/".startswith(f"{self.root}/")

    def file(self, path: str, cwd: str = "") -> str:
        """A path as git spells it, so that it is the same in every clone and work tree."""
        path = _slashed(path)
        if not _ABSOLUTE.match(path):
            path = posixpath.join(_slashed(cwd) or self.root, path)
        path = posixpath.normpath(path)
        if not self.holds(path):
            return path
        return _INNER_WORKTREE.sub("", path[len(self.root) + 1 :]) or "."


NOWHERE = Workspace("", None)


@lru_cache(maxsize=1024)
def workspace_at(cwd: str, remote: str | None = None) -> Workspace:
    """A repository is named after its remote, which a team shares; else after its folder."""
    if not cwd:
        return NOWHERE
    root, clone = _slashed(cwd), None
    if work_tree := _work_tree(Path(root)):
        root = str(work_tree)
        with suppress(GitError):
            (common,) = git(work_tree, "rev-parse", "--path-format=absolute", "--git-common-dir")
            clone = Path(common).parent if Path(common).name == ".git" else work_tree
            remote = remote or "".join(git(work_tree, "config", "--get", "remote.origin.url"))
    named = remote or without_homes(_WORKTREE.sub("", str(clone or root)))
    return Workspace(root, re.split("[/:]", named.rstrip("/"))[-1].removesuffix(".git"), clone)


def _work_tree(folder: Path) -> Path | None:
    # Unlike Path's, these calls do not raise for a folder that is forbidden or badly named.
    if not (folder.is_absolute() and os.path.isdir(folder)):  # noqa: PTH112
        return None
    return next((up for up in (folder, *folder.parents) if os.path.lexists(up / ".git")), None)


def _slashed(path: str) -> str:
    return path.replace("\\", "/").rstrip("/")
