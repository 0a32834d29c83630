"""git, run so that a repository can neither start a program nor reach the network.

Logs name the repositories, and a log may be anyone's. So only commands that read history are used,
with every setting that names a helper program turned off.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from beliefwax.schemas.errors import BeliefwaxError

_SETTINGS = (
    "core.fsmonitor=false",
    "core.quotePath=false",
    "log.showSignature=false",
    "log.showRoot=true",
    "i18n.logOutputEncoding=UTF-8",
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", "--no-relative")


class GitError(BeliefwaxError):
    """git is missing, or would not read a repository."""


def git(folder: Path, *arguments: str) -> Iterator[str]:
    """The lines that a git command prints, as they come."""
    settings = [part for setting in _SETTINGS for part in ("-c", setting)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with tempfile.TemporaryFile() as complaints:
        try:
            process = subprocess.Popen(
                ["git", "--no-pager", "-C", folder, *settings, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=complaints,
                env=inherited | _ENVIRONMENT,
                start_new_session=True,  # Ctrl-C is for us, to stop between two steps
            )
        except FileNotFoundError:
            raise GitError("git is not installed; install it") from None
        with process:
            for line in process.stdout or ():
                yield line.decode(errors="replace").rstrip("\r\n")
        if process.returncode:
            complaints.seek(0)
            said = complaints.readline(300).decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]} failed ({said})")
