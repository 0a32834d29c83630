"""Subjects that a store has forgotten: how they are found without their names, and erased."""
