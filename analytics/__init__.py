"""Named results, computed from the ledgers with Polars."""
