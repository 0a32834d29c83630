"""How to reach Kafka."""

import logging
import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import KafkaException

from beliefwax.schemas.errors import BeliefwaxError

log = logging.getLogger(__name__)

Client = TypeVar("Client")

REGISTRY_PREFIXES = ("schema.registry.", "basic.auth.", "bearer.auth.")
"""Of the properties that are for the schema registry's client, and not for librdkafka."""

_SECRET = re.compile(r"password|secret|jaas|key\.pem|token|user\.info|oauthbearer\.config")

# We join no group and begin no transaction, so these could only clash with our own settings.
_NOT_FOR_US = {
    "group.instance.id",
    "group.protocol",
    "group.remote.assignor",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "partition.assignment.strategy",
    "session.timeout.ms",
    "transactional.id",
}

# librdkafka repeats itself many times a second in an outage; `error_cb` tells us the same.
_native_log = logging.getLogger("beliefwax.librdkafka")
_native_log.disabled = True


@dataclass(frozen=True)
class KafkaSettings:
    address: str
    topic_prefix: str = ""
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """librdkafka's. They may hold secrets, so they are never logged or stored."""

    def topic(self, stream: str) -> str:
        return self.topic_prefix + stream

    def client(
        self,
        make: Callable[[dict[str, Any]], Client],
        required: Mapping[str, Any],
        preferred: Mapping[str, Any] | None = None,
    ) -> Client:
        """Make a client. The user's properties override `preferred`, and never `required`.

        A preference that clashes with one of the user's properties gives way.
        """
        ours = {"client.id": "beliefwax", "reconnect.backoff.max.ms": 2000, **(preferred or {})}
        users = {
            name: value
            for name, value in self.properties.items()
            if name not in _NOT_FOR_US and not name.startswith(REGISTRY_PREFIXES)
        }
        fixed = {
            "bootstrap.servers": self.address,
            "allow.auto.create.topics": False,
            "logger": _native_log,
            **required,
        }
        while True:
            # Many properties have two names. Of those the later counts, so the order matters.
            chosen = _without(ours, users) | users
            try:
                return make(_without(chosen, fixed) | fixed)
            except KafkaException as error:
                cause = error.args[0].str()
            if not (clashing := {name for name in ours if f"`{name}`" in cause}):
                raise BeliefwaxError(
                    f"--kafka-config: {self.redact(cause)}; it takes librdkafka's names"
                )
            ours = _without(ours, clashing)

    def redact(self, message: str) -> str:
        return redact(message, self.properties)


def redact(message: str, properties: Mapping[str, str]) -> str:
    for name, value in properties.items():
        if value and _SECRET.search(name):
            message = message.replace(str(value), "***")
    return message


def _without(config: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if name not in names}


def read_properties(path: Path) -> dict[str, str]:
    """A file of `name=value` lines. No error quotes a line, since it may hold a password."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except OSError as error:
        raise BeliefwaxError(f"{path}: {error.strerror}; check --kafka-config") from None
    except UnicodeDecodeError:
        raise BeliefwaxError(f"{path}: not UTF-8; save it as UTF-8") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith(("#", "!")):
            setting = re.fullmatch(r"([a-z][\w.]*)\s*=\s*(.*)", line)
            if setting is None:
                raise BeliefwaxError(f"{path}:{number}: expected name=value, as librdkafka takes")
            if re.fullmatch(r"([\"']).*\1", setting[2]):
                log.warning("%s:%d: the quotes are taken as part of the value", path, number)
            properties[setting[1]] = setting[2]
    return properties
