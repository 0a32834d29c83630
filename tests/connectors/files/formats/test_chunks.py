"""What a cursor, an inbox and a map rely on."""

import json

import pyarrow as pa
import pytest

from beliefwax.connectors.files.formats import Digest, UnknownColumns, pack, read_chunks, unpack
from beliefwax.connectors.files.formats.chunks import InputFile
from beliefwax.connectors.files.formats.format_1 import released_records
from tests.connectors.files.formats.reading import decoded, outcome, read_file
from tests.fuzz import as_file
from tests.support import encode, episode

EVENTS = [
    episode(n, tags=["a", "bc"][: n % 3], details={"k": n} if n % 2 else None, tick=n or None)
    for n in range(7)
]
FORMS = ["jsonl", "csv", "parquet"]


def digest_of(*chunks):
    digest = Digest()
    for chunk in chunks:
        digest.update(chunk)
    return digest.value()


@pytest.fixture
def chunk_of(save):
    def chunk_of(events, form):
        (chunk,) = (c for c in read_chunks(save(f"x.{form}", as_file(events, form))) if c.size)
        return chunk

    return chunk_of


@pytest.mark.parametrize("form", FORMS)
def test_a_digest_depends_on_the_records_and_not_on_the_cuts(chunk_of, form):
    whole = chunk_of(EVENTS, form)
    for cut in range(len(EVENTS)):
        assert digest_of(whole.first(cut, 0), whole.after(cut)) == digest_of(whole)
    assert digest_of(chunk_of(EVENTS[:3], form)) == digest_of(whole.first(3, 0))
    assert chunk_of(EVENTS[:3], form).identity() == whole.identity() != whole.after(1).identity()
    for change in ({"tags": ["ab", "c"]}, {"tick": None}, {"details": {"k": 0}}):
        changed = [*EVENTS[:5], EVENTS[5] | change, EVENTS[6]]
        assert digest_of(chunk_of(changed, form)) != digest_of(whole)


@pytest.mark.parametrize("form", FORMS)
def test_a_chunk_survives_its_serial_form(chunk_of, form):
    chunk = chunk_of([*EVENTS, episode(importance=7.0)], form).after(2)
    again = unpack(pack(chunk))
    assert outcome([again], "episodes") == outcome([chunk], "episodes")
    assert again.original(5) == chunk.original(5)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_constants_fill_the_fields_that_a_table_lacks(save, form):
    event = episode(channel="RUMOR")
    del event["channel"], event["reliability"]
    constants = {"Channel": "rumor", "reliability": "0.9", "Location ID": "well", "tier": None}
    path = save(f"x.{form}", as_file([event], form))
    assert read_file(path, constants=constants) == (decoded([episode(channel="RUMOR")]), {})


def test_under_a_map_a_table_keeps_its_own_columns(save):
    path = save("x.csv", 'Flights\n\nid;Dest;late\n007; ATL ;NA\n1;"a"b;2\n')
    chunk = next(read_chunks(path, needs=frozenset(["Dest"])))
    assert chunk.columns.to_pylist()[0] == {"id": "007", "Dest": "ATL", "late": "NA"}
    assert json.loads(chunk.original(0)) == chunk.columns.to_pylist()[0]
    assert (list(chunk.refused), chunk.original(1)) == ([1], b'1;"a"b;2')


@pytest.mark.parametrize("needs", [None, frozenset(["gate"])])
def test_the_error_for_unknown_columns_carries_the_header(save, needs):
    files = [save("x.csv", "Flights by time\ndest;late\nATL;3\n")]
    files.append(save("x.parquet", pa.table({"dest": ["ATL"], "late": [3]})))
    for path in files:
        with pytest.raises(UnknownColumns) as error:
            list(read_chunks(path, "episodes", needs=needs))
        assert error.value.header == ["dest", "late"]


def test_records_are_rendered_and_counted_as_format_1_had_them(save):
    def released(name, data, stream="episodes"):
        origin = InputFile(save(name, data), stream)
        return [value for values in released_records(origin) for value in values]

    table = b'id,session,kind,files,options\n1,s,k,a,"{a,""b c""}"\n2,s,k,,,more\n'
    assert released("x.csv", table, "answers") == [
        b'{"id":"1","session":"s","kind":"k","options":["a","\\"b c\\""]}',
        b"2,s,k,,,more",
    ]
    columns = {"id": [b"\xff"], "ms": pa.array([1.0], pa.float32())}
    assert released("x.parquet", pa.table(columns), "vetoes") == [b'{"id":"\\\\xff","ms":1}']
    joined = encode(episode()) * 2
    assert released("x.jsonl", b"a\nb\n" + joined + b"\n") == [b"a", b"b", joined]
