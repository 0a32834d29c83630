"""The five models."""
