"""The named results, by model."""
