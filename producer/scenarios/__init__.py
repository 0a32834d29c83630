"""False-belief scenarios, made to order from the labels that they must end with."""

from beliefwax.producer.scenarios.labels import Labels, possible_labels
from beliefwax.producer.scenarios.telling import Scenario, samples, scenarios

__all__ = ["Labels", "Scenario", "possible_labels", "samples", "scenarios"]
