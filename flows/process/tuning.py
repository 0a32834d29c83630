"""Process-wide settings for a worker."""

import gc

import pyarrow as pa


def tune_process() -> None:
    # At its default thresholds the collector runs many times per poll, and finds no cycles.
    gc.freeze()
    gc.set_threshold(200_000, 10, 100)
    # One allocator for Arrow and NumPy lets each use what the other has freed: about 100 MB.
    pa.set_memory_pool(pa.system_memory_pool())


def release_memory() -> None:
    """Hand back what the flow has freed, before Polars asks for its own."""
    gc.collect()
    pa.system_memory_pool().release_unused()
