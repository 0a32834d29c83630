"""Counts of partitions. The command line's help shows them, so this imports nothing."""

PARTITIONS = 4
"""Of a topic that we make, by default."""

WRITERS = 16
"""The Parquet sink's fixed partitions, and so the most processes that a run may have."""
