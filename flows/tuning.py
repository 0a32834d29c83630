"""Process-wide settings for a worker. Together they are worth about a sixth of its time."""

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
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 256 * _MEGABYTE)
        mallopt(_M_TOP_PAD, 64 * _MEGABYTE)
        mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)
        pa.set_memory_pool(pa.system_memory_pool())


def release_memory() -> None:
    """Hand back what the flow has freed, before Polars asks for its own."""
    gc.collect()
    pa.system_memory_pool().release_unused()
