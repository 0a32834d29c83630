"""The list of models."""

from typing import Any

from beliefwax.operators.models.memory import Memory
from beliefwax.operators.models.places import Places
from beliefwax.operators.models.queen import Queen
from beliefwax.operators.models.scenes import Scenes
from beliefwax.operators.models.vitals import Vitals
from beliefwax.operators.runtime.model import Model
from beliefwax.operators.runtime.per_event import PerEvent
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
