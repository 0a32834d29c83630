"""Feeds damaged events to every model, and damaged files and frames to their readers: `make fuzz`.

A crash is any exception but a refusal. Usage: python -m tests.fuzz [SECONDS]
"""

import copy
import csv
import gzip
import io
import json
import logging
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beliefwax.connectors.files.formats import Chunk, Digest, content, read_chunks
from beliefwax.connectors.mapping.frames import as_text
from beliefwax.schemas.catalog import STREAMS
from beliefwax.schemas.decoding import tables
from beliefwax.schemas.decoding.batches import decode
from beliefwax.schemas.errors import BeliefwaxError, InvalidEvent
from beliefwax.schemas.frames.rows import frame_rows
from beliefwax.schemas.frames.unpacking import unpack
from beliefwax.schemas.rules import load_rules
from tests.support import Operator, beliefwax, encode

EDGES = [
    *(0, -1, 2**53 + 1, 2**63, -(2**63) - 1, 10**400, 1e308, -1e308, 5e-324, 1_780_000_000),
    *("", " ", "\0", "\ud800", "İ", "²", "٣", "1e999", "1,234", "0,5", "NaN", "true", "9" * 5000),
    *("03/04/2026", "0001-01-01T00:00+23:59", "9999-12-31T23:59:59-23:59", "4 Mar 2026 1:00 PM"),
]
SNIPPETS = [
    *(bytes([code]) for code in b'"\\,;\t\r\n\0\xff[]{}'),
    b"\xef\xbb\xbf",
    b"[" * 70,
    b"}{",
]
SIZES = [2**7, 2**15, 2**16 - 1, 2**24, 2**31 - 1, 2**31, 2**32 - 8, 2**32 - 1]
FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "jsonl.gz", "csv.zst")

RULES = load_rules()

done = Counter()
values = st.recursive(
    st.sampled_from(EDGES) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
streams = st.sampled_from(list(STREAMS))


@cache
def samples():
    with tempfile.TemporaryDirectory() as folder:
        beliefwax("simulate", folder, "--events", 3000)
        texts = {stream: Path(folder, f"{stream}.jsonl").read_text() for stream in STREAMS}
    return {stream: list(map(json.loads, text.splitlines())) for stream, text in texts.items()}


def some_events(draw, stream):
    """A run of neighbours, so that later ones meet the state that earlier ones made."""
    start = draw(st.integers(0, len(samples()[stream]) - 1))
    return copy.deepcopy(samples()[stream][start : start + draw(st.integers(1, 12))])


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def damage_fields(draw, stream, events):
    for _ in range(draw(st.integers(0, 4))):
        event = draw(st.sampled_from(events))
        fields = [(event, name) for name in STREAMS[stream].__struct_encode_fields__]
        holder, key = draw(st.sampled_from([*slots(event), *fields]))
        others = [copy.deepcopy(other[at]) for other, at in slots(draw(st.sampled_from(events)))]
        holder[key] = copy.deepcopy(draw(values | st.sampled_from(others)))


def in_every_slot(event, value):
    """Copies of the event, each with an id of its own, and with the value in another place."""
    for number, (holder, key) in enumerate(list(slots(event))):
        event["episode_id" if "episode_id" in event else "id"] = f"copy-{number}"
        holder[key], kept = value, holder[key]
        yield encode(event)
        holder[key] = kept


def damage_bytes(draw, data):
    for _ in range(draw(st.integers(0, 3))):
        at, removed = draw(st.integers(0, len(data))), draw(st.sampled_from([0, 1, 5, len(data)]))
        put = draw(st.sampled_from(SNIPPETS) | st.binary(max_size=3))
        data = data[:at] + put + data[at + removed :]
    return data


def as_file(events, form):
    """Events in a format named by its suffixes."""
    form, _, codec = form.partition(".")
    if codec:
        data = as_file(events, form)
        return gzip.compress(data, mtime=0) if codec == "gz" else pa.compress(data, "zstd", True)
    if form == "jsonl":
        return b"".join(encode(event) + b"\n" for event in events)
    if form == "json":
        return json.dumps(events, indent=1).encode()
    if form == "parquet":
        pq.write_table(as_table(events), file := io.BytesIO())
        return file.getvalue()
    names = list(dict.fromkeys(name for event in events for name in event))
    rows = [[as_cell(event.get(name)) for name in names] for event in events]
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if form == "tsv" else ",").writerows([names, *rows])
    return text.getvalue().encode()


def as_table(events):
    columns = {}
    for name in dict.fromkeys(name for event in events for name in event):
        try:
            columns[name] = pa.array([event.get(name) for event in events])
            pq.write_table(pa.table({name: columns[name]}), io.BytesIO())
        except (pa.ArrowException, OverflowError, UnicodeError):  # no one type fits
            columns[name] = pa.array([as_cell(event.get(name)) for event in events])
    return pa.table(columns)


def as_frame(table, compression=None, rows=None):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(sink := io.BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return sink.getvalue()


def encoded(draw, column):
    """As other writers hold text."""
    if column.type != pa.string():
        return column
    ways = [lambda text: text, pc.dictionary_encode, pc.run_end_encode]
    ways += [partial(pc.cast, target_type=kind) for kind in (pa.string_view(), pa.large_string())]
    return draw(st.sampled_from(ways))(column)


def damage_numbers(draw, data):
    """In place, since a frame is all lengths and offsets, and one that is cut is refused early."""
    data = bytearray(data)
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.randoms(use_true_random=True)).randrange(0, len(data) - 4, 2)
        number = draw(st.sampled_from(SIZES) | st.integers(0, 64))
        width = draw(st.sampled_from([1, 2, 4]))
        data[at : at + width] = number.to_bytes(4, "little")[:width]
    return bytes(data)


def as_cell(value):
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    return text.encode(errors="replace").decode()


def apply(*polls):
    operator = Operator(RULES, shards=1).feed_records(*polls).restart().feed_records(*polls)
    outcomes, records = operator.outcomes, sum(map(len, polls))
    del outcomes["warning"]
    assert outcomes.total() == 2 * records, outcomes
    done["records"] += records


def read_whole(path, stream):
    """Each chunk as a poll, and what must not depend on where the chunks end."""
    digest, polls, records = Digest(), [], []
    for chunk in read_chunks(path, stream):
        digest.update(chunk)
        polls += [chunk.batch(stream, "fuzz")] if chunk.size else []
        records += [(line, chunk.original(at)) for at, line in enumerate(chunk.lines)]
    return polls, (records, digest.value())


@given(streams, st.data())
def fuzz_records(stream, data):
    events = some_events(data.draw, stream)
    damage_fields(data.draw, stream, events)
    records = [*map(encode, events), *in_every_slot(events[-1], data.draw(values))]
    records.append(damage_bytes(data.draw, data.draw(st.sampled_from(records))))
    apply(Chunk.of(records, range(len(records))).batch(stream, "fuzz"))


@given(streams, st.sampled_from(FORMATS), st.data())
def fuzz_files(stream, form, data):
    events = some_events(data.draw, stream)
    damage_fields(data.draw, stream, events)
    with tempfile.TemporaryDirectory() as folder, suppress(BeliefwaxError):
        path = Path(folder, f"events.{form}")
        path.write_bytes(damage_bytes(data.draw, as_file(events, form)))
        done["files"] += 1
        polls, records = read_whole(path, stream)
        with patch.object(content, "BLOCK_BYTES", data.draw(st.integers(7, 300))):
            again = read_whole(path, stream)[1]
        assert again == records, "the records depend on where the blocks end"
        with patch.object(tables, "_FEW_ROWS", 0):
            for rows in (poll for poll in polls if isinstance(poll, tables.TableRows)):
                assert decode(rows).refused == decode(rows.as_json()).refused, "two judges"
        apply(*polls)


@given(streams, st.sampled_from([None, "lz4", "zstd"]), st.data())
def fuzz_frames(stream, compression, data):
    events = some_events(data.draw, stream)
    damage_fields(data.draw, stream, events)
    table = as_table(events)
    table = pa.table([encoded(data.draw, column) for column in table.columns], table.column_names)
    frame = damage_numbers(data.draw, as_frame(table, compression, data.draw(st.integers(4, 12))))
    frame = damage_bytes(data.draw, frame) if data.draw(st.integers(0, 9)) == 9 else frame
    done["frames"] += 1
    try:
        columns = unpack(frame, stream)
    except InvalidEvent:
        return
    rows = frame_rows(stream, "fuzz", columns, np.arange(len(columns)))
    with patch.object(tables, "_FEW_ROWS", 0):
        assert decode(rows).refused == decode(rows.as_json()).refused, "two judges"
        apply(rows, *filter(len, [as_text(rows, columns.schema.names)]))


def main(seconds):
    logging.disable()
    samples()
    deadline = time.monotonic() + seconds
    patient = settings(max_examples=200, deadline=None, database=None)
    patient = settings(patient, suppress_health_check=list(HealthCheck), print_blob=True)
    targets = [patient(target) for target in (fuzz_records, fuzz_files, fuzz_frames)]
    while time.monotonic() < deadline:
        for target in targets:
            target()
    print(f"No crash in {seconds:g} s:", ", ".join(f"{n:,} {what}" for what, n in done.items()))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 600)
