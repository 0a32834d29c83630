"""Process-wide settings for a worker. Together they are worth about a tenth of its time."""

import ctypes
import gc
import platform

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MEGABYTE = 1024 * 1024


def tune_process() -> None:
    # At its default thresholds the collector runs many times per poll, and finds no cycles.
    gc.freeze()
    gc.set_threshold(200_000, 10, 100)
    # Each turn frees tens of megabytes, and the next would fault them in again, page by page.
    pa.set_memory_pool(pa.system_memory_pool())
    _keep_freed_memory(64 * _MEGABYTE)


def release_memory() -> None:
    """Hand back what the flow has freed, before Polars asks for its own."""
    _keep_freed_memory(_MEGABYTE)
    gc.collect()
    pa.system_memory_pool().release_unused()


def _keep_freed_memory(size: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 4 * size)
        mallopt(_M_TOP_PAD, size)
        mallopt(_M_MMAP_THRESHOLD, size // 2)
