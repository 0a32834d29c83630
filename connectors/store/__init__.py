"""A store's folder, its locks and its Parquet writer."""
