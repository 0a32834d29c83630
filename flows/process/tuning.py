"""Settings for a whole process of ours. The command line imports this before anything slow."""

import gc
import sys


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("beliefwax does not load pandas", name=name)


def hide_pandas() -> None:
    """Where pandas is installed, pyarrow imports it unasked: 0.3 s and 40 MB in each process."""
    sys.meta_path.insert(0, _NoPandas())


def tune_process() -> None:
    import pyarrow as pa

    # At its default thresholds the collector runs many times per poll, and finds no cycles.
    gc.freeze()
    gc.set_threshold(200_000, 10, 100)
    # One allocator for Arrow and NumPy lets each use what the other has freed: about 100 MB.
    pa.set_memory_pool(pa.system_memory_pool())


def release_memory() -> None:
    """Hand back what the flow has freed, before Polars asks for its own."""
    import pyarrow as pa

    gc.collect()
    pa.system_memory_pool().release_unused()
