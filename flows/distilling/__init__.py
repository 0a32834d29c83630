"""Drives the updater: each exchange is asked about once, and its record is applied once."""
