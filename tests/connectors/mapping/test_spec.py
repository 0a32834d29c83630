import pytest

from beliefwax.connectors.mapping.spec import load_map
from beliefwax.connectors.mapping.sql import parse
from beliefwax.schemas.errors import BeliefwaxError
from tests.connectors.mapping.maps import write_map


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("end - from", ("end", "from")),
        ("CASE WHEN a IS NOT NULL AND NOT b THEN 'c d' ELSE e END", ("a", "b", "e")),
        ("EXTRACT(hour FROM time + INTERVAL '1' HOUR) > hour", ("time", "hour")),
        ("CAST(a AS DOUBLE PRECISION) + b::int -- c", ("a", "b")),
        ('"Arr ""delay""" NOT IN (1, `x y`)', ('Arr "delay"', "x y")),
        ("user.name || payload->'a'->>'b'", ("user.name", "payload.a.b")),
        ("TRIM(BOTH 'x' FROM größe) IS DISTINCT FROM DATE '2013-01-01'", ("größe",)),
        ("ARRAY['a', 'b']", ()),
    ],
)
def test_the_columns_of_an_expression_are_found(sql, columns):
    assert parse(sql, "here").columns == columns


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SUM(a)", "an aggregate"),
        ("a - AVG(a)", "an aggregate"),
        ("count(*)", "an aggregate"),
        ("ARRAY_LENGTH(ARRAY_AGG(a))", "an aggregate"),
        ("row_number() over ()", "a window"),
        ("LAG(a) OVER w", "a window"),
        ("UNNEST(a)", "one value for each row"),
        ("*", "details.x"),
        ("NOW()", "the clock"),
        ("current_date", "the clock"),
        ("RANDOM()", "chance"),
        ("a +", "Expected"),
        ("a b", "Expected"),
        ("FOO(a)", "unsupported function"),
        ("'open", "cannot read the SQL"),
        ("a) AS b, (c", "closes nothing"),
        ("a; b", "cannot read the SQL"),
        ("(" * 40 + "a" + ")" * 40, "limit of 32"),
        ("", "empty"),
    ],
)
def test_sql_that_cannot_work_row_by_row_is_refused_with_its_place(tmp_path, sql, cause):
    with pytest.raises(BeliefwaxError, match=r"map.toml: \[episodes\] details.x: ") as refusal:
        load_map(write_map(tmp_path, details__x=sql))
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    "sql",
    [
        "(SELECT 1 FROM read_csv('{}'))",
        "a IN (select(a) from read_parquet('{}'))",
        "a IN (FROM read_csv('{}'))",
        "a IN (FROM \"read_csv\"('{}'))",
        "a IN (FROM/**/ '{}')",
        "EXISTS(WITH t AS (FROM read_json('{}')) FROM t)",
        "a) FROM read_ipc('{}') WHERE (a",
    ],
)
def test_a_map_cannot_read_a_file(tmp_path, sql):
    (secret := tmp_path / "secret.csv").write_text("a\n1\n")
    with pytest.raises(BeliefwaxError, match=r"subquery|closes nothing|Expected"):
        load_map(write_map(tmp_path, where=sql.format(secret)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the map is empty"),
        ("[episodes", "not valid TOML"),
        ("[episode]", "`episode` is not a stream's table"),
        ("location_id = 'a'", "`location_id` is not a stream's table"),
        ("[episodes]\nowner_agent_id = 'a'", "needs a line for tags"),
        ("[episodes]\nlocation = 'a'", "did you mean `location_id`"),
        ("[episodes]\norderby = 'a'", "did you mean `order_by`"),
        ("[episodes]\nemotion.joy = 'a'", "use one of arousal, threat"),
        ("[episodes]\ntick.n = 'a'", "remove `.n`"),
        ("[episodes]\nwhere = 1", "where: expected text"),
        ("[episodes]\ndetails = 'a'\n'details.b' = 'b'", "given whole already"),
    ],
)
def test_a_wrong_map_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "map.toml").write_text(text)
    with pytest.raises(BeliefwaxError, match=cause):
        load_map(path)


def test_only_a_change_of_meaning_makes_another_map(tmp_path):
    def fingerprint(**lines):
        return load_map(write_map(tmp_path, **lines))["episodes"].fingerprint

    first = fingerprint(where="a is not null", tick="b+1")
    assert first == fingerprint(tick='"b" + 1 -- next', where="a IS NOT NULL", importance=1)
    assert first != fingerprint(where="a is not null", tick="b+2")
    assert first != fingerprint(where="a is not null", tick="b+1", order_by="b")
