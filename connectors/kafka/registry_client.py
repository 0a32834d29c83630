"""Questions to a schema registry, and which of its failures are worth waiting out."""

import logging
import re
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from beliefwax.connectors.kafka.settings import REGISTRY_PREFIXES, KafkaSettings, redact
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent

_NO_SUCH_SCHEMA = 40403
_BUSY = (408, 429)


class RegistryDown(Exception):
    """The registry, or the issuer of its tokens, may answer later."""


@dataclass(frozen=True)
class RegistrySettings:
    url: str = field(repr=False)
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The registry client's. Like the URL, they may hold secrets."""

    def __str__(self) -> str:
        return "the schema registry at " + self.url.rpartition("@")[2]  # with no password


def registry_settings(kafka: KafkaSettings, url: str) -> RegistrySettings:
    """The registry's part of a properties file, as Confluent's tools write it."""
    ours = {n: value for n, value in kafka.properties.items() if n.startswith(REGISTRY_PREFIXES)}
    properties = {name.removeprefix("schema.registry."): value for name, value in ours.items()}
    properties.pop("basic.auth.credentials.source", None)  # Java's clients need it; ours has none
    registry = RegistrySettings(url, properties)
    RegistryClient(registry)
    return registry


class RegistryClient:
    def __init__(self, settings: RegistrySettings) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient  # slow to import

        self._settings = settings
        if not all(re.match(r"\s*https?://[^/\s]", url) for url in settings.url.split(",")):
            raise BeliefwaxError(
                f"{settings}: its URL must begin with http:// or https://; check --schema-registry"
            )
        for name in ("httpx", "httpx2"):  # they log each request's URL
            logging.getLogger(name).setLevel(logging.WARNING)
        config = {**settings.properties, "url": settings.url, "timeout": 10, "max.retries": 0}
        try:
            self._client: Any = SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError) as error:
            cause = redact(str(error), settings.properties)
            raise BeliefwaxError(f"{settings}: {cause}; check --kafka-config") from None

    def schema(self, schema_id: int | UUID) -> tuple[str, list[str]]:
        """Its type, and its text after those of the schemas that it refers to.

        Raises `RegistryDown`, `BeliefwaxError`, or `InvalidEvent` if the registry lacks one.
        """
        try:
            schema = self._by_id(schema_id)
            kind = schema.schema_type or "AVRO"
            return kind, list(self._texts(schema, set())) if kind == "AVRO" else []
        except InvalidEvent:
            raise
        except Exception as error:
            raise self._explained(error) from None

    def _by_id(self, schema_id: int | UUID) -> Any:
        try:
            if isinstance(schema_id, UUID):
                return self._client.get_schema_by_guid(str(schema_id))
            return self._client.get_schema(schema_id)
        except Exception as error:
            if _status(error) != 404:
                raise
            if getattr(error, "error_code", None) != _NO_SUCH_SCHEMA:
                self._client.get_schema_types()  # tells an older registry from a wrong URL
        raise InvalidEvent(f"its schema, with the id {schema_id}, is not in the registry")

    def _texts(self, schema: Any, seen: set[tuple[str, int]]) -> Iterator[str]:
        for reference in schema.references or ():
            subject, version = reference.subject, reference.version
            if (subject, version) in seen:
                continue
            seen.add((subject, version))
            try:
                found = self._client.get_version(subject, version, True)
            except Exception as error:
                if _status(error) != 404:
                    raise
                raise InvalidEvent(
                    f"its schema refers to version {version} of the subject {subject}, "
                    "which is not in the registry"
                ) from None
            yield from self._texts(found.schema, seen)
        yield schema.schema_str

    def _explained(self, error: Exception) -> Exception:
        from confluent_kafka.schema_registry.error import OAuthTokenError

        # The client keeps the cause of a failed login only as the exception's context.
        causes = list(_causes(error))
        is_login = isinstance(error, OAuthTokenError)
        status = next(filter(None, map(_status, causes)), None)
        untrusted = next((c for c in causes if isinstance(c, ssl.SSLCertVerificationError)), None)
        oauth_code = getattr(causes[-1], "error", None)
        if untrusted is None and (
            any(map(_is_network_error, causes))
            or (status is not None and (status >= 500 or status in _BUSY))
            or oauth_code in ("temporarily_unavailable", "server_error")
        ):
            cause = f"HTTP {status}" if status else type(causes[-1]).__name__
            return RegistryDown(f"{cause} from the issuer of its tokens" if is_login else cause)
        if is_login:
            cause = redact(str(causes[-1]), self._settings.properties)
            return BeliefwaxError(
                f"no OAuth token was issued for {self._settings} ({cause}); "
                "check the bearer.auth properties in --kafka-config"
            )
        if untrusted is not None:
            return BeliefwaxError(
                f"{self._settings} has a certificate that is not trusted "
                f"({untrusted.verify_message}); give schema.registry.ssl.ca.location "
                "in --kafka-config"
            )
        if status in (401, 403):
            return BeliefwaxError(
                f"{self._settings} refused access (HTTP {status}); give basic.auth.user.info="
                "USER:PASSWORD, or the bearer.auth properties, in --kafka-config"
            )
        answer = f"HTTP {status}" if status else type(error).__name__
        return BeliefwaxError(
            f"{self._settings} does not answer as a registry does ({answer}); "
            "check --schema-registry"
        )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _status(error: BaseException) -> int | None:
    """The HTTP status in an error of the registry's client, or of the HTTP client under it."""
    response = getattr(error, "response", None)
    return getattr(error, "http_status_code", None) or getattr(response, "status_code", None)


def _is_network_error(error: BaseException) -> bool:
    """By name, since the registry's client takes either of two HTTP libraries."""
    return any(kind.__name__ == "TransportError" for kind in type(error).__mro__)
