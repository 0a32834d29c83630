"""The list of models."""

from typing import Any

from beliefwax.operators.memory import Memory
from beliefwax.operators.model import Model
from beliefwax.operators.per_event import PerEvent
from beliefwax.operators.places import Places
from beliefwax.operators.queen import Queen
from beliefwax.operators.scenes import Scenes
from beliefwax.operators.vitals import Vitals
from beliefwax.schemas.rules import Rules


def build_models(rules: Rules) -> dict[str, Model[Any]]:
    models: list[Model[Any]] = [
        Places(rules.places),
        PerEvent(Queen(rules.queen)),
        PerEvent(Scenes(rules.scenes)),
        PerEvent(Memory()),
        PerEvent(Vitals(rules.vitals, rules.query.staleness)),
    ]
    return {model.name: model for model in models}
