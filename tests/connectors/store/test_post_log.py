"""The log of posted records, and the source that reads it."""

import os

import pyarrow as pa
import pytest

from beliefwax.connectors.posted import PostedReader, to_post
from beliefwax.connectors.store import post_log
from beliefwax.connectors.store.post_log import PostLog, drop_read, segments
from beliefwax.schemas.errors import BeliefwaxError
from beliefwax.schemas.messages import Counters


def post(*values):
    return to_post("episodes", list(values))


def read(reader):
    batches = reader.poll(Counters(), {"episodes": 100})
    return [(int(n), b.original(at)) for b in batches for at, n in enumerate(b.offsets)]


def test_json_and_frames_keep_their_order_across_segments_and_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(post_log, "_SEGMENT_BYTES", 1)
    log, reader = PostLog(tmp_path, 0), PostedReader(tmp_path, None, follow=True)
    log.append([post(b"a", b"b"), to_post("episodes", pa.record_batch({"tick": [7]}))])
    log.append([post(b"d")])
    assert read(reader) == [(1, b"a"), (2, b"b"), (3, b'{"tick":7}'), (4, b"d")]
    log.drop(3)
    assert len(segments(tmp_path)) == 1
    PostLog(tmp_path, 3).append([post(b"e")])
    assert read(reader) == [(5, b"e")]
    assert read(PostedReader(tmp_path, 4, follow=False)) == [(5, b"e")]
    drop_read(tmp_path, 5)
    assert segments(tmp_path) == []
    assert PostLog(tmp_path, 5).append([post(b"f")])[0].first == 6


def test_a_write_that_is_cut_at_any_byte_leaves_what_was_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(post_log, "_SEGMENT_SECONDS", 3600)
    log = PostLog(tmp_path, 0)
    log.append([post(b"kept")])
    [segment] = segments(tmp_path)
    acknowledged = segment.stat().st_size
    log.append([post(b"torn")])
    for size in reversed(range(acknowledged, segment.stat().st_size)):
        os.truncate(segment, size)
        assert read(PostedReader(tmp_path, 0, follow=False)) == [(1, b"kept")]
        assert PostLog(tmp_path, 0).end == 1


def test_a_post_is_synced_before_append_returns(tmp_path, monkeypatch):
    synced = {}
    monkeypatch.setattr(os, "fsync", lambda fd: synced.update({os.fstat(fd).st_ino: os.fstat(fd)}))
    PostLog(tmp_path / "inbox", 0).append([post(b"a")])
    [segment] = segments(tmp_path / "inbox")
    assert synced[segment.stat().st_ino].st_size == segment.stat().st_size
    assert {folder.stat().st_ino for folder in segment.parents[:3]} <= synced.keys()


def test_any_changed_byte_is_noticed(tmp_path):
    PostLog(tmp_path, 0).append([post(b"a"), post(b"b")])
    [segment] = segments(tmp_path)
    sound = segment.read_bytes()
    for at in range(len(sound)):
        segment.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        start = 0 if at < len(sound) // 2 else len(sound) // 2
        with pytest.raises(BeliefwaxError, match=f"damaged from byte {start} on"):
            read(PostedReader(tmp_path, 0, follow=False))
