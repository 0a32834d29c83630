"""Coding agents' logs and repositories, read into ordinary events."""
