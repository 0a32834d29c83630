"""Seeded tables of sound events in which a few cells are spelt oddly, or are wrong."""

import csv
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from tests.fuzz import as_cell, samples

TEXTS = [
    *("", " ", "NULL", "\\N", "NA", "nan", "NAN", "-", "None", "inf", "x" * 600, "é ", "\ufeffa"),
    *("0", "-0", "1", "2.0", "007", ".5", "1.", "+1", "1e-3", "1e999", "0x1", "1_0", "12.50", "-1"),
    *("0,5", "1,234", "1.234", "1 234", "50%", "9007199254740993", "1.5e3", "1772625600000.0005"),
    *("true", "No", "Rumor", "owner", "PUT", "trust", "a|b", "a; b", "a, b", "[]", "{}", "[1]"),
    *('["a", null]', "['a' 'b']", '{a,"b c"}', '{"a": 1}', "{'threat': 0.5}", "{a=1}", 'a"b\nc'),
    *("2026-03-04", "2026-03-04T12:00:00Z", "2026-03-04 12:00:00.0000015+01:00", "24.03.2026"),
    *("2026-02-30", "2026-03-04T24:00:00", "2026-03-04T23:59:60", "2026-03-04T12:00:00+24:00"),
    *("1970-01-01", "2626-03-24 00:00:00", "2201-01-01", "2026-03-04 12:00:00", "03/04/2026"),
]
NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
TYPED = [
    (pa.float64(), [0.5, 1.0, 12.0, -1.0, 1e20, float("nan"), float("inf"), 1772625600000.0005]),
    (pa.float32(), [0.8, 1.0, 3.0, float("nan")]),
    (pa.int8(), [0, 1, 2, -1]),
    (pa.uint64(), [1, 2**53, 2**53 + 1, 2**63 + 1, 1772625600000]),
    (pa.bool_(), [True, False]),
    (pa.decimal128(5, 2), [Decimal("0.50"), Decimal("12.00")]),
    (pa.binary(), [b"a", b"0.5", b"", b"NULL", b"\xff", b"\0\0\0\x0c"]),
    (pa.timestamp("ms"), [NOON, 0, 2**60]),
    (pa.timestamp("ns", "Europe/Oslo"), [NOON, 1772625600000000500, 1772625600000001499]),
    (pa.date32(), [date(2026, 3, 4)]),
    (pa.large_list(pa.string()), [[], ["a", "B"], ["a", None], [""], ["t"] * 1002]),
    (pa.list_(pa.int64()), [[1], []]),
    (pa.struct({"threat": pa.float32(), "k": pa.string()}), [{"threat": 0.1}, {"k": "12"}]),
    (pa.map_(pa.string(), pa.float64()), [[("a", 1.0)], []]),
    (pa.large_string(), TEXTS),
]
MORE_NAMES = ["time", "answered_time", "role", "merged", "outcome", "entry", "depends_on"]
MEMBERS = ["details.Wait Time", "budgets.x", "value.a", "value.b.c", "value.b.d", "emotion.joy"]


def _columns(random, stream):
    start = random.randrange(len(samples()[stream]))
    events = samples()[stream][start : start + 12]
    if random.random() < 0.7:
        events = [dict(_flat(event)) for event in events]
    names = list(dict.fromkeys(name for event in events for name in event))
    names += random.sample(MORE_NAMES, 2)
    names += [name for name in random.sample(MEMBERS, 3) if name.split(".")[0] not in names]
    return {name: [event.get(name) for event in events] for name in names}


def _flat(event):
    for name, value in event.items():
        if isinstance(value, dict) and name != "entry":
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        else:
            yield name, value


def odd_csv(random, stream):
    columns = {name: list(map(as_cell, cells)) for name, cells in _columns(random, stream).items()}
    for cells in random.sample(list(columns.values()), 3):
        for at in random.choices(range(len(cells)), k=random.choice([1, 1, 3])):
            cells[at] = random.choice(TEXTS)
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    rows.append(rows[-1][: random.randrange(len(columns))])
    text = io.StringIO()
    csv.writer(text, delimiter=random.choice(",,;\t")).writerows(rows)
    return text.getvalue().encode()


def odd_parquet(random, stream):
    columns = _columns(random, stream)
    arrays = {name: pa.array([as_cell(cell) or None for cell in c]) for name, c in columns.items()}
    for name, cells in columns.items():
        if len({type(cell) for cell in cells} - {type(None)}) == 1 and name != "deltas":
            arrays[name] = pa.array([None if cell == {} else cell for cell in cells])
    for name in random.sample(list(columns), 2):
        kind, values = random.choice(TYPED)
        if pa.types.is_struct(kind) and name not in ("emotion", "details", "entry", "nominal"):
            continue
        pool = [None, *random.choices(values, k=2)]
        arrays[name] = pa.array(random.choices(pool, k=len(columns[name])), kind)
    file = io.BytesIO()
    pq.write_table(pa.table(arrays), file, use_dictionary=random.random() < 0.5)
    return file.getvalue()
