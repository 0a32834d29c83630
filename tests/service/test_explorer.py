"""The explorer's pages, with no browser."""

import asyncio
import html
import re
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from fastapi.testclient import TestClient

from beliefwax.analytics import Store
from beliefwax.analytics.results import track_record
from beliefwax.producer.simulator import simulate
from beliefwax.schemas.rules import rules_from
from beliefwax.service.app import build_app
from beliefwax.service.explorer import drafts
from beliefwax.service.explorer.views import VIEWS
from beliefwax.service.explorer.visit import Notice
from beliefwax.service.live import LiveStore
from tests.model_cases import random_scenes, scene, stored
from tests.support import NOON, Operator, beliefwax, episode, wait_for, write_lines


@contextmanager
def exploring(path):
    with TestClient(build_app(LiveStore(path)), base_url="http://localhost") as client:
        yield client


def whole(client, address, status=200):
    def complete():
        answer = client.get("/" + address.removeprefix("./"))
        return 'data-state="current"' in answer.text and answer

    answer = wait_for(complete)
    assert answer.status_code == status, (address, words(answer.text))
    return answer.text


def words(page):
    """Below the slider, and without the commands."""
    page = re.sub(r"(?s)<(code|script).*?</\1>", "", page[page.index("<header") :])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def links(page):
    return [html.unescape(each) for each in re.findall(r'<a [^>]*href="([^"]*)"', page)]


def one_of_each_kind(client, *starts):
    """Follows links, to one address for each view and set of parameters."""
    seen, waiting = {}, list(starts)
    while waiting:
        url = urlsplit(address := waiting.pop(0))
        names = frozenset(name.partition("-")[0] for name in parse_qs(url.query))
        if (url.path, names) not in seen and not names & {"as_of", "as_of_tick", "read_by"}:
            seen[url.path, names] = address
            waiting += links(whole(client, address))
    return list(seen.values())


def test_each_view_in_the_past_is_that_of_a_store_which_stopped_then(tmp_path):
    """Vitals are left out: a store at rest judges them at its last one, not at the moment."""
    simulate(tmp_path, events=2500, agents=8)
    then, now, cut = Operator(), Operator(), 1_773_800_000_000
    for path in sorted(set(tmp_path.glob("*.jsonl")) - {tmp_path / "vitals.jsonl"}):
        lines = path.read_bytes().splitlines()
        times = (int(re.search(rb'"ms":(\d+)', line)[1]) for line in lines)
        now.feed(path.stem, lines)
        then.feed(path.stem, [line for line, ms in zip(lines, times, strict=True) if ms <= cut])
    stored(tmp_path / "then", then), stored(tmp_path / "now", now)
    with exploring(tmp_path / "then") as earlier, exploring(tmp_path / "now") as later:
        addresses = one_of_each_kind(earlier, "./", "search?q=e")
        assert {urlsplit(each).path.strip("./") for each in addresses} == set(VIEWS)
        for address in (each for each in addresses if each not in ("tools", "health")):
            moment = ("&" if "?" in address else "?") + "as_of=2026-03-18T02:13:20Z"
            shown = re.sub(r"Counts of rec.*?time\. ", "", words(whole(later, address + moment)))
            assert shown == words(whole(earlier, address)), address
        assert words(whole(later, "places")) != words(whole(earlier, "places"))


def test_health_is_judged_at_the_moment(client, shared_store):
    modules = Store(shared_store).health(as_of="2026-03-29")
    worst = modules.sort("score", "agent", "module").row(0, named=True)
    shown = words(whole(client, "health?as_of=2026-03-29"))
    assert "At 2026-03-29 23:59:59 UTC" in shown
    assert f"{worst['agent']} {worst['module']} {worst['status']} {worst['score']:.3f}" in shown
    assert "as its outcomes came in" in whole(client, f"health?agent={worst['agent']}")


def test_an_empty_store_says_what_would_fill_each_view(tmp_path):
    stored(tmp_path, Operator())
    with exploring(tmp_path) as client:
        for path in VIEWS.keys() - {"belief"}:
            assert VIEWS[path].empty[:30] in words(whole(client, path))


@pytest.mark.parametrize(
    ("address", "status", "says"),
    [
        ("places?place=cantine", 404, "no place is called `cantine`; did you mean"),
        ("agents?agent=agent-1&as_of=2020-01-01", 404, "nothing was known of `agent-1` at 2020"),
        ("rooms?room=%3Cb%3E", 404, "no room is called `<b>`"),
        ("memory?agent=agent-1&entity=%00", 404, "no entity is called `\\x00`"),
        ("belief?agent=agent-1&place=x", 404, "`agent-1` had no episode about `x`"),
        ("belief?agent=agent-1", 400, "needs an agent and a place"),
        ("?as_of=noon", 400, "`noon` is not ISO 8601"),
        (f"?as_of_tick={10**30}", 400, "is not a whole number"),
        ("rooms?page-who-is-wrong-about-where-things-are-open=x", 400, "is not a whole number"),
    ],
)
def test_a_bad_address_gives_a_page_that_says_why(client, address, status, says):
    page = whole(client, address, status)
    assert says in words(page)
    assert "<b>" not in page


def test_the_policy_allows_nothing_inline_and_nothing_foreign(client):
    policy = client.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert not re.search(r"unsafe|\*|:", policy)
    assert client.get("/assets/routes.py").status_code == 404


def test_the_past_says_what_has_no_clock(tmp_path):
    events = [episode(n, tick=n, ms=NOON + n) for n in range(2)] + [episode(2, location_id="x")]
    operator = Operator().feed("episodes", events).feed("scenes", scene("enter A"))
    stored(tmp_path, operator)
    with exploring(tmp_path) as client:
        shown = words(whole(client, "?as_of_tick=0"))
    assert "This leaves out 1 belief update with no tick." in shown
    assert "These have no tick, and are shown as they are now: scene events." in shown


@pytest.mark.parametrize("capacity", ["one", "many"])
def test_a_room_s_step_has_the_false_beliefs_of_that_moment(tmp_path, capacity):
    operator = Operator(rules_from({"scenes": {"capacity": capacity}}))
    store = stored(tmp_path, operator.feed("scenes", random_scenes(3, rooms=2, steps=90)))
    times = store.ledger("scene_updates").filter(room="room-1")["time"].unique().sort()
    counts = []
    with exploring(tmp_path) as client:
        for step in range(1, len(times) + 1, 4):
            wrong = store.query("false-beliefs", room="room-1", as_of=times[step - 1]).height
            shown = words(whole(client, f"rooms?room=room-1&step={step}"))
            assert f"Step {step} of {len(times)}" in shown
            assert "changes nothing" not in shown
            assert shown.count("Wrongly thinks") == wrong
            counts.append(wrong)
    assert any(counts)


def test_tool_calls_can_be_narrowed_and_found(tmp_path):
    def call(number, command, error=None):
        details = {"tool": "Bash", "command": command, "command_line": f"{command} all"}
        details |= {"outcome": "failed" if error else "ok", "error": error, "files": ["a.py"]}
        details |= {"repo": "shop"}
        return episode(number, tags=["tool_ok"], ms=NOON + number, details=details)

    log = write_lines(tmp_path / "episodes.jsonl", [call(1, "ls"), call(2, "make", "no rule")])
    beliefwax("run", log, "--store", tmp_path / "calls")
    with exploring(tmp_path / "calls") as client:
        assert "tools?command=make" in links(whole(client, "search?q=MAK"))
        assert "tools?repo=shop" in links(whole(client, "search?q=sho"))
        assert "1 tool call 1 failure" in (shown := words(whole(client, "tools?command=make")))
        assert "make all no rule" in shown
        assert "2 tool calls" in words(whole(client, "tools?file=a.py"))
        assert "1 tool call " in words(whole(client, "tools?as_of=2026-05-28T20:26:40.001Z"))


def test_views_share_what_they_know_of_places_until_it_changes(tmp_path, monkeypatch):
    surveyed, real = [], track_record.sums
    monkeypatch.setattr(track_record, "sums", lambda *given: surveyed.append(1) or real(*given))
    log, store = tmp_path / "episodes.jsonl", tmp_path / "store"
    beliefwax("run", write_lines(log, [episode(1, tick=1, location_id="old")]), "--store", store)
    with exploring(store) as client:
        assert all("old" in words(whole(client, view)) for view in ("", "places"))
        assert len(surveyed) == 1
        write_lines(log, [episode(2, tick=2, location_id="newer")])
        beliefwax("run", log, "--store", store)
        assert "newer" in words(whole(client, "trends"))
        assert "newer" not in words(whole(client, "places?as_of_tick=1"))


def test_search_finds_those_who_never_entered_their_room(tmp_path):
    [told] = scene("tell outsider-1 key box")
    told |= {"heard_by": ["outsider-2"], "spied_by": ["outsider-3"]}
    stored(tmp_path, Operator().feed("scenes", [told]))
    with exploring(tmp_path) as client:
        assert links(whole(client, "search?q=outsider")).count("rooms?room=hall") == 3


def test_dead_letters_go_by_the_time_of_reading_and_the_forgotten_does_not_linger(tmp_path):
    log, store = tmp_path / "episodes.jsonl", tmp_path / "store"
    write_lines(log, [b"first \xff", episode(1, owner_agent_id="secret", ms=NOON)])
    beliefwax("run", log, "--store", store)
    between = Store(store).status()["updated"].max().isoformat()[:-6]
    beliefwax("run", write_lines(log, [b"second", episode(2, ms=NOON + 10**9)]), "--store", store)
    with exploring(store) as client:
        assert "second" in words(whole(client, "dead-letters"))
        then = words(whole(client, f"dead-letters?read_by={between}"))
        assert "2 records 1 dead letter" in then
        assert "first \\xff" in then
        assert "second" not in then

        assert "secret" in whole(client, "agents")
        beliefwax("forget", "--agent", "secret", "--store", store)
        assert "secret" not in client.get("/agents").text


def test_a_pruned_store_says_so_and_shows_the_same_past_after_the_cut(shared_store, tmp_path):
    store = tmp_path / "store"
    beliefwax("run", shared_store.with_name("events"), "--store", store)
    belief = Store(store).beliefs(as_of="2026-03-10").row(0)
    address = f"places?{urlencode({'place': belief[1]})}&as_of=2026-03-20"
    with exploring(store) as client:
        before = words(whole(client, address))
        beliefwax("prune", "--before", "2026-03-16", "--store", store)
        after = words(whole(client, address))
        assert "History before 2026-03-16 00:00 UTC was pruned" in after
        for part in (r"Who believes what.*? History", r"Opinion and record.*"):
            assert re.search(part, after)[0] == re.search(part, before)[0]
        assert "choose a later time" in whole(client, "places?as_of=2026-03-10", 400)
        assert len(one_of_each_kind(client, "./")) > len(VIEWS)


def test_a_slow_view_answers_with_what_it_has_and_then_with_its_last_draft(monkeypatch):
    monkeypatch.setattr(drafts, "PATIENCE", 0.01)
    monkeypatch.setattr(drafts, "_REST", 0)
    gate, kept = threading.Semaphore(0), drafts.Drafts()

    def read(version):
        def work():
            yield Notice(f"quick {version}")
            gate.acquire()
            yield Notice(f"slow {version}")

        parts, state = asyncio.run(kept.read("view", version, work))
        return [part.text for part in parts], state

    try:
        wait_for(lambda: read("1") == (["quick 1"], "partial"))
        gate.release()
        wait_for(lambda: read("1") == (["quick 1", "slow 1"], "current"))
        assert read("2") == (["quick 1", "slow 1"], "behind")
        gate.release()
        wait_for(lambda: read("2") == (["quick 2", "slow 2"], "current"))
    finally:
        gate.release(9)
        kept.close()
