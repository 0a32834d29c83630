#!/usr/bin/env python3
"""A git hook that sends `merges` whenever an agent's commit reaches the main branch, or leaves it.

    cp examples/send_merges.py .git/hooks/reference-transaction
    git config beliefwax.kafka localhost:9092

An agent marks its commits with the trailer `Agent-Session: NAME`. The settings `beliefwax.branch`,
`beliefwax.node` and `beliefwax.topicPrefix` are optional. `python3` must have beliefwax installed.
"""

import subprocess
import sys
from pathlib import Path


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def setting(name: str, default: str = "") -> str:
    return git("config", "--default", default, f"beliefwax.{name}")


def marked_commits(tip: str, without: str) -> list[tuple[str, str]]:
    """Each commit under `tip` and not under `without` that names a session, with that session."""
    if not tip:
        return []
    layout = "--format=%H %(trailers:key=Agent-Session,valueonly,unfold,separator=%x2C)"
    lines = git("log", layout, f"{without}..{tip}" if without else tip).splitlines()
    parts = (line.partition(" ") for line in lines)
    return [(commit, session) for commit, _, session in parts if session]


def main() -> None:
    # The tip is noted only once Kafka has confirmed, so the next call makes up for an outage.
    note = Path(git("rev-parse", "--git-common-dir"), "beliefwax-sent")
    old = note.read_text() if note.exists() else ""
    new = git("for-each-ref", "--format=%(objectname)", f"refs/heads/{setting('branch', 'main')}")
    if not new or new == old:
        return
    moves = {True: marked_commits(new, without=old), False: marked_commits(old, without=new)}
    if any(moves.values()):
        from beliefwax.producer import BeliefwaxError, Merge, Producer  # most calls end sooner

        address, node = setting("kafka", "localhost:9092"), setting("node")
        try:
            with Producer(address, setting("topicPrefix"), create_topics=True) as producer:
                for landed, commits in moves.items():
                    for commit, session in commits:
                        producer.send(
                            Merge(session=session, node=node, commit=commit, landed=landed)
                        )
        except BeliefwaxError as error:
            sys.exit(f"merges were not sent, and will be tried again: {error}")
    note.write_text(new)


if __name__ == "__main__" and sys.argv[1:] == ["committed"]:
    main()
