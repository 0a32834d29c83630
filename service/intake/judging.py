"""Posts go through the flow's own decoder first, so that any reply can name the bad records."""

from bisect import bisect_right
from itertools import accumulate

from beliefwax.connectors.posted import to_batches
from beliefwax.connectors.store.post_log import Entry, Post
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.decoding.records import Decoder
from beliefwax.schemas.decoding.tables import TableRows
from beliefwax.schemas.messages import Records
from beliefwax.schemas.places import Episode
from beliefwax.service.intake.receipts import Receipt, receipt_of

_EPISODES = Decoder(Episode)


def judged(posts: list[Post]) -> list[Receipt]:
    firsts = list(accumulate((post.size for post in posts), initial=0))
    refused: list[dict[int, str]] = [{} for _ in posts]
    for batch in to_batches(map(Entry, firsts, posts)):
        for index, reason in _refused(batch).items():
            number = int(batch.offsets[index])
            at = bisect_right(firsts, number) - 1
            refused[at][number - firsts[at]] = reason
    return [receipt_of(post.size, own) for post, own in zip(posts, refused, strict=True)]


def _refused(batch: Records | TableRows) -> dict[int, str]:
    """An episode's types are all its checks, so it is spared the columns, which cost far more."""
    if not (isinstance(batch, Records) and batch.stream == Episode.stream):
        return decode(batch).refused
    refused: dict[int, str] = {}
    for events in _EPISODES.chunks(batch.values, refused):
        events.clear()
    return refused
