"""Place beliefs: the episode, the rules that turn it into scores, and the ledger."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, get_args

from msgspec import Meta, Struct, defstruct

from beliefwax.schemas.events import Event, Id, Instant, Number, Unit, doc
from beliefwax.schemas.ledgers import Column, Ledger, model_ledger

Channel = Literal["DIRECT", "OBSERVED", "REPORT", "RUMOR", "PROTOCOL", "BODY_SIGNAL"]
Role = Literal["owner", "observer"]
Tier = Literal[1, 2, 3]
Tick = Annotated[int, Meta(ge=-(2**53), le=2**53)]
Score = Annotated[float, Meta(ge=-1, le=1)]

MAX_TAGS = 1000

# Results set these beside a column for each dimension.
_RESULT_COLUMNS = (
    "overall rank agents consensus polarisation dimension measure before after version"
)
_FORMS = ({"impact"}, {"detail", "bands"}, {"detail", "worst", "best"}, {"emotion", "factor"})


class Emotion(Struct, frozen=True, omit_defaults=True, gc=False):
    """How the episode felt."""

    arousal: Annotated[Unit, doc("Raises the episode's weight from a half to the whole.")] = 0.0
    threat: Annotated[Unit, doc("Read by rules, such as that of a harsh denial.")] = 0.0


class Episode(Event, kw_only=True):
    """Something that an agent lived through, saw or heard about."""

    stream: ClassVar[str] = "episodes"

    episode_id: Annotated[Id, doc("With the agent and the tick, the episode's identity.")]
    owner_agent_id: Annotated[Id, doc("The agent whose beliefs it changes.")]
    tick: Annotated[Tick | None, doc("Simulation time.")] = None
    location_id: Annotated[str | None, doc("The place where it happened.")] = None
    channel: Annotated[Channel, doc("How the agent came to know of it.")] = "DIRECT"
    target_type: Annotated[str | None, doc("The target counts if this is PLACE or absent.")] = None
    target_id: Annotated[str | None, doc("A second place, if `target_type` allows.")] = None
    emotion: Emotion = Emotion()
    importance: Annotated[Unit, doc("How much it mattered.")]
    reliability: Annotated[Unit, doc("How far the agent trusts it.")]
    tags: Annotated[
        tuple[str, ...],
        Meta(max_length=MAX_TAGS),
        doc("What happened; each tag with a rule moves scores."),
    ]
    details: Annotated[dict[str, Any], doc("Free-form; rules may read numbers here.")] = {}
    tier: Annotated[Tier | None, doc("Picks alpha: how fast this agent's beliefs move.")] = None
    role: Annotated[Role | None, doc("When absent: owner if DIRECT, else observer.")] = None

    def key(self) -> str:
        return self.owner_agent_id


class Band(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    impact: Score
    up_to: Number | None = None


class Impact(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What one tag does to one dimension: a constant, or what a detail or an emotion gives."""

    impact: Score | None = None
    detail: Id | None = None
    bands: tuple[Band, ...] = ()
    worst: Number | None = None
    best: Number | None = None
    default: Number | None = None
    emotion: Literal["arousal", "threat"] | None = None
    factor: Score | None = None
    requires: Id | None = None

    def __post_init__(self) -> None:
        given = {name for name in self.__struct_fields__ if getattr(self, name) not in (None, ())}
        optional = {"requires", "default"} if self.detail else {"requires"}
        if given - optional not in _FORMS:
            raise ValueError(
                "give `impact`, or `detail` with `bands`, or `detail` with `worst` and `best`, "
                "or `emotion` with `factor`; only a detail takes a `default`"
            )
        if self.best is not None and not 0 < abs(self.best - (self.worst or 0)) < math.inf:
            raise ValueError("`worst` and `best` must differ, by a finite amount")
        bounds = [band.up_to for band in self.bands if band.up_to is not None]
        if self.bands and [band.up_to for band in self.bands] != [*sorted(set(bounds)), None]:
            raise ValueError("`up_to` must rise from band to band, and the last band has none")


class PlaceRules(Struct, frozen=True, forbid_unknown_fields=True):
    defaults: bool
    dimensions: tuple[str, ...]
    min_weight: Unit
    alpha: Unit
    tiers: dict[Literal["1", "2", "3"], Unit]
    channels: dict[Channel, Unit]
    roles: dict[Role, Unit]
    tags: dict[Id, dict[str, Score | Impact]]
    initial: dict[Id, dict[str, Score]]

    def __post_init__(self) -> None:
        if not self.dimensions:
            raise ValueError(
                'with `defaults = false`, name your own, as in dimensions = ["quality"]'
            )
        taken = [column.name for column in belief_updates(self).columns] + _RESULT_COLUMNS.split()
        for dimension in self.dimensions:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", dimension):
                raise ValueError(f"name the dimension `{dimension}` with a-z, 0-9 and _ only")
            if taken.count(dimension) > 1:
                raise ValueError(f"the dimension `{dimension}` has a column's name; pick another")
        for section, table in (("tags", self.tags), ("initial", self.initial)):
            for name, scores in table.items():
                for unknown in scores.keys() - self.dimensions:
                    raise ValueError(
                        f"{section}.{name} names `{unknown}`, which is not among the dimensions "
                        f"({', '.join(self.dimensions)}); add it to `dimensions`"
                    )

    def impacts(self, tag: str) -> dict[str, Impact]:
        """A tag's impacts by dimension, with bare numbers spelt out."""
        return {
            dimension: impact if isinstance(impact, Impact) else Impact(impact=impact)
            for dimension, impact in self.tags[tag].items()
        }

    def details(self) -> list[str]:
        """The numbers in `details` that some rule reads."""
        impacts = [impact for tag in self.tags for impact in self.impacts(tag).values()]
        return sorted({impact.detail for impact in impacts if impact.detail})


CHANNELS: tuple[Channel, ...] = get_args(Channel)


def tag_name(text: str) -> str:
    """Tags match in any letter case."""
    return text.strip().lower()


def details_type(rules: PlaceRules) -> type[Any]:
    """An event with just the `details` that the rules read, as `d0`, `d1`, and so on.

    The decoder then judges those numbers like any other. One that is absent is NaN.
    """
    names = {f"d{index}": name for index, name in enumerate(rules.details())}
    fields = [(field, Number, math.nan) for field in names]
    details = defstruct("Details", fields, rename=names, frozen=True, gc=False)
    return defstruct("Episode", [("details", details, details())], bases=(Event,), kw_only=True)


def belief_updates(rules: PlaceRules) -> Ledger:
    scores = [Column(name, float, "The score after the episode.") for name in rules.dimensions]
    steps = [
        Column(f"{name}_steps", int, "How many moving-average steps the episode took in it.")
        for name in rules.dimensions
    ]
    pulls = [
        Column(
            f"pull.{name}",
            float,
            "The value towards which the episode moved the score; 0 if it took no step, "
            "or null if that was for want of a detail.",
        )
        for name in rules.dimensions
    ]
    return model_ledger(
        "belief_updates",
        "One row per episode and place applied.",
        (
            Column("episode_id", str, "The episode."),
            Column("agent", str, "Who holds the belief."),
            Column("place", str, "What it is about."),
            Column("time", Instant, "The episode's time."),
            Column("tick", int, "The episode's tick."),
            *scores,
            Column("episodes", int, "How many episodes have shaped the belief so far."),
            Column("tags", tuple[str, ...], "The episode's tags, in lower case and sorted."),
            Column("channel", str, "The episode's channel."),
            Column("weight", float, "The episode's weight, before its role scales it."),
            Column("role", str, "`owner` or `observer`."),
            Column("alpha", float, "The size of each step."),
            *steps,
            Column("seen_time", Instant, "The greatest time among the belief's episodes so far."),
            Column("seen_tick", int, "The greatest tick among them."),
            *pulls,
        ),
    )
