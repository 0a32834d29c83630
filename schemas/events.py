"""What every event has in common."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, ClassVar, NewType

from msgspec import Meta, Struct

from beliefwax.schemas.errors import InvalidEvent

Instant = NewType("Instant", int)
"""Microseconds since 1970, UTC: the form that time takes in state and ledgers."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST_MS = 631_152_000_000  # 1990
LATEST_MS = 7_289_654_400_000  # the end of 2200
TIME_RANGE = "outside the years 1990 to 2200"
TIME_MISSING = "time: missing; give `time` (ISO 8601) or `ms` (epoch milliseconds)"
_MICROSECOND = timedelta(microseconds=1)

Id = Annotated[str, Meta(min_length=1)]
Unit = Annotated[float, Meta(ge=0, le=1)]
Number = Annotated[float, Meta(ge=-1e308, le=1e308)]  # the bounds keep NaN and infinity out
Millis = Annotated[float, Meta(ge=EARLIEST_MS, le=LATEST_MS)]


def doc(description: str) -> Meta:
    """Describe a field, for the JSON Schemas and the reference pages."""
    return Meta(description=description)


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The base of every stream's event."""

    stream: ClassVar[str]
    needs_time: ClassVar[bool] = False

    time: Annotated[datetime | None, doc("When it happened: ISO 8601, UTC if it has no zone.")] = (
        None
    )
    ms: Annotated[Millis | None, doc("When it happened, in epoch milliseconds.")] = None

    def key(self) -> str:
        """The Kafka key. Events that share it stay in order."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise `InvalidEvent` for what the field types cannot express."""

    def instant(self, broker_ms: int = -1) -> Instant | None:
        """The event's time: its own, else the Kafka timestamp (-1 when there is none)."""
        own = instant_of("time", self.time, self.ms)
        if own is not None:
            return own
        if EARLIEST_MS <= broker_ms <= LATEST_MS:
            return Instant(broker_ms * 1000)
        if self.needs_time:
            raise InvalidEvent(TIME_MISSING)
        return None


def instant_of(field: str, time: datetime | None, ms: float | None) -> Instant | None:
    """Join the two spellings of one moment; `time` wins."""
    if time is None:
        return None if ms is None else Instant(round(ms * 1000))
    instant = as_instant(time if time.tzinfo else time.replace(tzinfo=UTC))
    if not EARLIEST_MS * 1000 <= instant <= LATEST_MS * 1000:
        raise InvalidEvent(f"{field}: {TIME_RANGE}; was it made from a count in the wrong unit?")
    return instant


def as_time(instant: Instant) -> datetime:
    return EPOCH + instant * _MICROSECOND


def as_instant(time: datetime) -> Instant:
    return Instant((time - EPOCH) // _MICROSECOND)
