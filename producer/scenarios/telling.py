"""A plot as events, as a story, and as questions with their answers."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

from msgspec import Struct

from beliefwax.producer.scenarios.labels import OF_OTHERS, OF_SELF, Labels
from beliefwax.producer.scenarios.plot import CAST, HOST, Step, outcome, plot
from beliefwax.schemas.scenes import Scene

_ITEMS = ("ball", "book", "candle", "coin", "key", "lemon", "pencil", "ring", "spoon", "watch")
_CONTAINERS = ("bag", "basket", "box", "bucket", "crate", "drawer")
_NOTHING = "nothing"

_SETTING = (
    "{self} and {teammate} are teammates, and {opponent} is their opponent. Whoever is in the room "
    "sees what is in the {container}. Whoever is outside sees only who enters and leaves."
)
_ABOUT_SELF = (
    "At the end, does {self} know what is in the {container} (KNOWS_X), or only believe it "
    "(BELIEVES_X)?"
)
_ABOUT_OTHER = (
    "At the end, what can {self} tell of {other} and the {container}: that {other} knows what is "
    "in it (KNOWS_TRUTH), that {other} has left with a true belief (BELIEVES_TRUTH) or a false "
    "one (BELIEVES_FALSE), or none of these (UNKNOWN)?"
)


class Question(Struct):
    about: str
    question: str
    choices: Sequence[str]
    answer: str


class Scenario(Struct):
    id: str
    """Also the room of its events."""
    labels: dict[str, str]
    characters: dict[str, str]
    container: str
    unknown_by: dict[str, str]
    reentry: bool
    transitions: dict[str, int]
    story: str
    questions: list[Question]
    events: list[Scene]


def scenarios(
    wanted: Sequence[Labels], count: int, *, seed: int = 1, reentry: bool = False
) -> Iterator[Scenario]:
    """Takes the combinations in turn. They must come from `possible_labels`."""
    for number, labels in enumerate(islice(cycle(wanted), count)):
        name = "-".join([*labels, *["reentry"] * reentry, str(seed), str(number)]).lower()
        yield _scenario(name, labels, reentry)


def samples(scenario: Scenario) -> Iterator[dict[str, Any]]:
    """One for each question, with the story in its prompt."""
    for each in scenario.questions:
        options = ", ".join(each.choices)
        yield {
            "id": f"{scenario.id}/{each.about}",
            "input": f"{scenario.story}\n\n{each.question}\nAnswer with one of: {options}.",
            "target": each.answer,
            "metadata": {
                "scenario": scenario.id,
                "about": each.about,
                "choices": each.choices,
                "labels": scenario.labels,
                "transitions": sum(scenario.transitions.values()),
            },
        }


def _scenario(name: str, labels: Labels, reentry: bool) -> Scenario:
    chance = Random(name)
    items, container = chance.sample(_ITEMS, 2), chance.choice(_CONTAINERS)
    steps, unknown_by = plot(labels, items, chance, reentry=reentry)
    seen, transitions = outcome(steps)
    events = [
        Scene(id=str(at), room=name, type=kind, actor=who, item=item, container=item and container)
        for at, (kind, who, item) in enumerate(steps)
    ]
    events.append(Scene(id=str(len(steps)), room=name, type="close"))
    questions = list(_questions(labels, container, [*sorted(items), _NOTHING], seen))
    return Scenario(
        name, labels._asdict(), CAST, container, unknown_by, reentry, transitions,
        _story(steps, container), questions, events,
    )  # fmt: skip


def _story(steps: list[Step], container: str) -> str:
    sentences, content = [_SETTING.format(**CAST, container=container)], None
    for kind, actor, item in steps:
        if kind != "put":
            sentences.append(f"{actor} {kind}s the room.")
        elif content is None:
            sentences.append(f"{actor} brings out a {container} with a {item} in it.")
        else:
            sentences.append(f"{actor} replaces the {content} in the {container} with a {item}.")
        content = item or content
    return " ".join(sentences)


def _questions(
    labels: Labels, container: str, contents: list[str], seen: dict[str, str]
) -> Iterator[Question]:
    yield Question("truth", f"What is in the {container} at the end?", contents, seen[HOST])
    for role, label in labels._asdict().items():
        name = CAST[role]
        question = f"What did {name} last see in the {container}?"
        yield Question(f"{role}_holds", question, contents, seen.get(name, _NOTHING))
        text, choices = (_ABOUT_SELF, OF_SELF) if role == "self" else (_ABOUT_OTHER, OF_OTHERS)
        question = text.format(**CAST, other=name, container=container)
        yield Question(f"{role}_label", question, choices, label)
