"""Keeps what Bytewax's Rust prints, panics and retries, off the user's terminal."""

import faulthandler
import os
import re
import sys
import tempfile
from functools import cache


class NativeOutput:
    """Diverts file descriptors 1 and 2 for the life of the process. Python's streams are spared."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        for name, descriptor in (("stdout", 1), ("stderr", 2)):
            stream = getattr(sys, name)
            stream.flush()
            spared = os.fdopen(os.dup(descriptor), "w", 1, stream.encoding, "backslashreplace")
            setattr(sys, name, spared)
            os.dup2(self._file.fileno(), descriptor)
        faulthandler.enable(all_threads=False)  # or a crash in native code would say nothing

    def first_panic(self) -> str | None:
        text = os.pread(self._file.fileno(), 1 << 20, 0).decode(errors="replace")
        panic = re.search(r"panicked at [^\n]*\n([^\n]*)", text)
        return panic[1] if panic else None


divert = cache(NativeOutput)
