"""The dataflow, and the processes that run it."""
