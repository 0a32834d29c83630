"""The names that the commands import."""

from beliefwax.connectors.kafka.registry import Registry
from beliefwax.connectors.kafka.registry_client import registry_settings

__all__ = ["Registry", "registry_settings"]
