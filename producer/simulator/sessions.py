"""Coding sessions: questions to engineers, merges, and the vetoes that follow."""

from beliefwax.producer.simulator.stage import Fields, Script, Stage
from beliefwax.producer.simulator.story import ENGINEERS

REPOS = ("billing", "gateway", "search", "storefront")
QUESTIONS = {  # by kind: the question, and the option that lets the plan go ahead
    "external_mutation": ("Apply the migration to the {} staging database?", "Run it as planned"),
    "irreversible": ("Drop the old audit table of {}?", "Proceed as planned"),
    "public_api": ("Rename a field in the responses of {}?", "Proceed as planned"),
    "cross_repo": ("Raise the version of the client that {} shares?", "Proceed as planned"),
    "open_decision": ("Keep the retry logic inside {}?", "Keep it there"),
}
STAMPS = ("yes", "ok", "LGTM", "yes please", "Sure, proceed", "1")
OBJECTIONS = (
    "2",
    "No, take a backup first",
    "Wait until the release is out",
    "Put it behind a flag",
    "Keep the old one working for a version",
)
CORRECTIONS = (
    "This broke the nightly export",
    "The mobile client still reads that field",
    "That setting belongs to another team",
)


def sessions(stage: Stage) -> Script:
    while True:
        engineer = stage.rng.choice(ENGINEERS)
        session = {"session": stage.new_id("s"), "node": engineer.replace("eng", "laptop")}
        repo = stage.rng.choice(REPOS)
        questions = stage.rng.choice((0, 1, 1, 2, 3))
        for _ in range(questions):
            yield from _question(stage, session | {"engineer": engineer, "repo": repo})
        merge = session | {"commit": f"{stage.rng.getrandbits(48):012x}"}
        merged = stage.chance(0.6)
        if merged:
            yield "merges", merge
        if stage.chance(0.08 if questions else 0.35):
            yield "vetoes", session | {"owner": engineer, "repo": repo} | _veto(stage, merged)
            if merged and stage.chance(0.5):
                yield "merges", merge | {"landed": False}


def _question(stage: Stage, session: Fields) -> Script:
    kind = stage.rng.choice(tuple(QUESTIONS))
    text, proceeds = QUESTIONS[kind]
    asked = session | {
        "id": stage.new_id("q"),
        "ms": stage.now,
        "kind": kind,
        "question": text.format(session["repo"]),
        "options": [proceeds, "Stop and explain"],
    }
    stays_open = stage.chance(0.05)
    if stays_open or stage.chance(0.3):  # a quick answer overtakes the open record
        yield "answers", asked
    if not stays_open:
        yield "answers", asked | _closing(stage, asked)


def _closing(stage: Stage, asked: Fields) -> Fields:
    stamps = asked["engineer"] == stage.story.stamping_engineer
    wait_ms = stage.rng.randint(2_000, 15_000) if stamps else stage.rng.randint(40_000, 1_200_000)
    closed = min(asked["ms"] + wait_ms, stage.latest)
    if stage.chance(0.05):
        return {"dismissed": "the session ended", "dismissed_ms": closed}
    if stage.chance(0.03):
        answer = "yes, why not"  # a yes that the default word list counts as a no
    elif stage.chance(0.98 if stamps else 0.35):
        answer = stage.rng.choice((*STAMPS, asked["options"][0]))
    else:
        answer = stage.rng.choice(OBJECTIONS)
    return {"answer": answer, "answered_by": asked["engineer"], "answered_ms": closed}


def _veto(stage: Stage, merged: bool) -> Fields:
    veto: Fields = {
        "id": stage.new_id("v"),
        "engineer": stage.rng.choice(ENGINEERS),
        "correction": stage.rng.choice(CORRECTIONS),
    }
    if not merged:
        return veto | {"merged": False}
    return veto | {"kind": "regret", "strong": stage.chance(0.7)} if stage.chance(0.4) else veto
