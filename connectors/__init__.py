"""Kafka and file sources, and the Parquet store's writer, folder and locks."""
