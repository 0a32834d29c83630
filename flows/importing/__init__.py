"""Drives the importers: logs in, and each event out once, to a store, a folder or Kafka."""
