"""The backlog is bounded by records and by bytes, and publishing makes room."""

import pytest

from beliefwax.connectors.store.post_log import Entry, Post
from beliefwax.service.errors import Refusal
from beliefwax.service.intake.backlog import MOST_BYTES, MOST_RECORDS, Backlog


@pytest.mark.parametrize(("records", "nbytes"), [(MOST_RECORDS, 1), (1, MOST_BYTES)])
def test_room_returns_when_a_post_is_published_or_has_failed(records, nbytes):
    backlog, post = Backlog(3600, published=7, end=7), Post("episodes", records)
    for entries in ([], [Entry(8, post)]):
        backlog.check()
        backlog.add(post, nbytes)
        with pytest.raises(Refusal, match="behind"):
            backlog.check()
        backlog.settle([post], nbytes, entries)
    with pytest.raises(Refusal, match="behind"):
        backlog.check()
    backlog.publish(7 + records)
    backlog.check()
