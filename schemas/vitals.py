"""The self model: an agent's vital signs, their rules, and the ledger."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from beliefwax.schemas.events import Event, Instant, Number, Unit, doc
from beliefwax.schemas.fields import Name, require
from beliefwax.schemas.ledgers import Row, columns_of, model_ledger

MAX_DEPENDENCIES = 20_000
DOMAINS = {
    "resources": "RESOURCE",
    "outcome": "COMPETENCE",
    "heartbeat": "ARCHITECTURE",
    "history": "HISTORY",
    "trust": "SOCIAL",
}
"""The domain that each type refreshes."""
CUMULATIVE = {"COMPETENCE": "{}", "ARCHITECTURE": "{}", "HISTORY": "[]", "SOCIAL": "{}"}
"""The domains that may be fresh with nothing new to report, and the JSON of each while empty."""

Count = Annotated[int, Meta(ge=0, le=2**53)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Vital(Event, kw_only=True):
    """Something that an agent reports about itself."""

    stream: ClassVar[str] = "vitals"
    needs_time: ClassVar[bool] = True
    needs: ClassVar[dict[str, tuple[str, ...]]] = {
        "outcome": ("capability", "outcome"),
        "heartbeat": ("module",),
        "resources": ("budgets", "nominal"),
        "history": ("entry",),
        "trust": ("peer", "trust"),
        "refresh": ("domain",),
    }

    id: Annotated[Name, doc("With the agent, the event's identity.")]
    agent: Annotated[Name, doc("The agent that reports.")]
    type: Annotated[
        Literal["outcome", "heartbeat", "resources", "history", "trust", "refresh"],
        doc("What it reports."),
    ]
    capability: Annotated[Name | None, doc("`outcome`: the skill that a task used.")] = None
    outcome: Annotated[Unit | bool | None, doc("`outcome`: how well the task went.")] = None
    module: Annotated[Name | None, doc("`heartbeat`: the part that is alive.")] = None
    requests: Annotated[Count | None, doc("`heartbeat`: requests since the last one.")] = None
    errors: Annotated[Count | None, doc("`heartbeat`: errors since the last one.")] = None
    p99_ms: Annotated[Amount | None, doc("`heartbeat`: latency; give `sla_ms` with it.")] = None
    sla_ms: Annotated[Amount | None, doc("`heartbeat`: the latency that is allowed.")] = None
    depends_on: Annotated[
        tuple[Name, ...] | None, doc("`heartbeat`: the modules it needs; when absent, as before.")
    ] = None
    budgets: Annotated[dict[str, Number] | None, doc("`resources`: what is left.")] = None
    nominal: Annotated[dict[str, Number] | None, doc("`resources`: the usual budgets.")] = None
    entry: Annotated[Any, doc("`history`: what happened, as text or any JSON.")] = None
    peer: Annotated[Name | None, doc("`trust`: the other agent.")] = None
    trust: Annotated[Unit | None, doc("`trust`: how far the peer is trusted.")] = None
    domain: Annotated[
        Name | None,
        doc("`refresh`: one added to `[query.staleness]`, or a built-in one that has no news."),
    ] = None
    value: Annotated[Any, doc("`refresh`: an added domain's new value, as any JSON.")] = None

    def key(self) -> str:
        return self.agent

    def check(self) -> None:
        require(self, self.type, self.needs[self.type])
        if self.type == "refresh" and str(self.domain).upper() not in CUMULATIVE:
            require(self, self.type, ["value"])


class VitalRules(Struct, frozen=True, forbid_unknown_fields=True):
    alpha: Unit
    initial: Unit
    recent_history: Annotated[int, Meta(ge=1, le=100_000)]


class TrendRules(Struct, frozen=True, forbid_unknown_fields=True):
    window: Annotated[int, Meta(ge=3, le=100_000)]
    min_outcomes: Annotated[int, Meta(ge=3, le=100_000)]
    standard_errors: Amount

    def __post_init__(self) -> None:
        if self.min_outcomes > self.window:
            raise ValueError("`min_outcomes` must not exceed `window`")


class HealthWeights(Struct, frozen=True, forbid_unknown_fields=True):
    heartbeat: Annotated[float, Meta(gt=0, le=1)]  # the one signal that always has data
    errors: Unit
    latency: Unit
    dependencies: Unit


class HealthRules(Struct, frozen=True, forbid_unknown_fields=True):
    heartbeat_full_seconds: Seconds
    heartbeat_zero_seconds: Seconds
    window_seconds: Seconds
    ahead_seconds: Seconds
    alert_below: Unit
    degraded_below: Unit
    weights: HealthWeights

    def __post_init__(self) -> None:
        if self.heartbeat_zero_seconds <= self.heartbeat_full_seconds:
            raise ValueError("`heartbeat_zero_seconds` must exceed `heartbeat_full_seconds`")


class VitalUpdate(Row):
    agent: Annotated[str, "The agent."]
    id: Annotated[str, "The event."]
    time: Annotated[Instant, "The event's time."]
    seen_time: Annotated[Instant, "The greatest time among the agent's vitals so far."]
    domain: Annotated[str, "The domain that the event refreshed."]
    name: Annotated[str | None, "The capability, module or peer."] = None
    score: Annotated[float | None, "The competence after the event, or the trust."] = None
    outcome: Annotated[float | None, "The task's outcome."] = None
    outcomes: Annotated[int | None, "How many the capability has had."] = None
    requests: Annotated[int | None, "Requests since the module's last heartbeat."] = None
    errors: Annotated[int | None, "Errors since then."] = None
    p99_ms: Annotated[float | None, "The module's latency."] = None
    sla_ms: Annotated[float | None, "The latency that it is allowed."] = None
    depends_on: Annotated[tuple[str, ...] | None, "Its dependencies, when they changed."] = None
    value: Annotated[str | None, "As JSON: the budgets, the entry, or the domain's value."] = None
    nominal: Annotated[str | None, "As JSON: the nominal budgets."] = None


VITAL_UPDATES = model_ledger("vital_updates", "One row per event applied.", columns_of(VitalUpdate))
