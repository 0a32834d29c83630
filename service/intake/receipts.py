"""What a post is answered with."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Struct, UnsetType

from beliefwax.schemas.events import doc

MOST_BELIEFS = 10_000

Ending = Literal["applied", "ignored", "duplicate", "refused", "unchanged", "accepted"]


class Outcome(Struct, omit_defaults=True, gc=False):
    """How one record ended."""

    index: Annotated[int, doc("Its place among the posted records, from 0.")]
    outcome: Annotated[
        Ending,
        doc(
            "`accepted` is durable and not yet visible. `unchanged` is ignored or a duplicate, "
            "in a store that keeps no events to say which."
        ),
    ]
    reason: Annotated[str | None, doc("Why it was refused or ignored.")] = None


class Receipt(Struct):
    """Every record is durable, the refused ones as dead letters."""

    accepted: Annotated[int, doc("How many records were not refused.")]
    refused: Annotated[list[Outcome], doc("Without `wait`, it lacks what only a model refuses.")]
    visible: Annotated[bool, doc("Whether queries see the records.")] = False
    records: Annotated[list[Outcome], doc("With `wait`: each record's outcome, in order.")] = []
    beliefs: Annotated[
        list[dict[str, Any]],
        doc("With `wait`: each belief that changed, as these episodes left it."),
    ] = []
    beliefs_left_out: Annotated[int, doc(f"Those past the first {MOST_BELIEFS:,}.")] = 0
    error: Annotated[str | UnsetType, doc("If every record was refused.")] = UNSET


def receipt_of(size: int, refused: dict[int, str]) -> Receipt:
    outcomes = [Outcome(index, "refused", refused[index]) for index in sorted(refused)]
    return Receipt(size - len(refused), outcomes)


def not_yet_visible(receipt: Receipt) -> Receipt:
    """For a wait that ran out."""
    receipt.records = [
        Outcome(n, "accepted") for n in range(receipt.accepted + len(receipt.refused))
    ]
    for outcome in receipt.refused:
        receipt.records[outcome.index] = outcome
    return receipt
