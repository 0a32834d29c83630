"""The list of models."""

from typing import Any

from beliefwax.operators.model import Model
from beliefwax.operators.per_event import PerEvent
from beliefwax.operators.places import Places
from beliefwax.operators.queen import Queen
from beliefwax.schemas.rules import Rules


def build_models(rules: Rules) -> dict[str, Model[Any]]:
    models: list[Model[Any]] = [Places(rules.places), PerEvent(Queen(rules.queen))]
    return {model.name: model for model in models}
