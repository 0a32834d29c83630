"""The report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from beliefwax.producer.simulator import simulate
from tests.analytics.visits import cards, rated, visit
from tests.model_cases import run, stored
from tests.support import Operator, episode

MARKUP = "</script><b>x"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
A4_TEXT_PIXELS = 640
SECTIONS = "places trends spread hearsay yield scenes loops competence health"

# Added to the page: it tries every view of every chart, and notes what the browser then shows.
PROBE = """<script>addEventListener("load", () => {
  const all = (selector, from = document) => [...from.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((each) => each.textContent.trim());
  all("button").forEach((button) => button.click());
  const seen = {
    marks: all(".chart").map((chart) => all(".trace path", chart).length),
    values: all(".chart").map((chart) => all("details td", chart.parentElement).length),
    cells: texts("td"),
    axes: texts("#yield .xtick"),
    counts: texts("#yield .whole .ytick"),
    headlines: texts(".findings h2"),
    sections: all("section").map((section) => section.id),
    deadLinks: all("a").filter((link) => !document.querySelector(link.hash)).length,
    smallest: Math.min(...all("td, text").map((e) => parseFloat(getComputedStyle(e).fontSize))),
    requests: performance.getEntriesByType("resource").length,
    bold: all("b, tspan[style*=bold]").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
  };
  dispatchEvent(new Event("beforeprint"));
  seen.printed = all(".view:not([hidden]) .main-svg").map((svg) => svg.width.baseVal.value);
  document.body.dataset.seen = JSON.stringify(seen);
})</script>"""


@pytest.fixture(scope="module")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail("the browser test cannot run: install Chromium", pytrace=False)
    return pytest.skip("THE BROWSER TEST WAS NOT RUN: install Chromium")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, operator = tmp_path_factory.mktemp("report"), Operator()
    story = simulate(folder, events=5000)
    for path in folder.glob("*.jsonl"):
        text = path.read_text().replace(story.dangerous_place, MARKUP)
        text = text.replace(story.rumoured_place, "=1+1").replace(story.stamping_engineer, MARKUP)
        operator.feed(path.stem, text.encode().splitlines())
    path = stored(folder / "out", operator).report()
    path.write_text(path.read_text() + PROBE)
    return path


@pytest.mark.parametrize("width", [1280, 500])
def test_the_page_draws_offline_and_names_stay_text(chromium, page, tmp_path, width):
    command = [
        chromium,
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        *QUIET.split(),
        f"--window-size={width},900",
    ]
    command += [f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--enable-logging=stderr", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)

    # The page's own policy turns an attempt to load anything into a message here.
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line] == []
    assert "default-src 'none'" in done.stdout

    seen = json.loads(html.unescape(re.search(r'<body data-seen="([^"]*)"', done.stdout)[1]))
    assert len(seen["marks"]) >= 10
    assert all(seen["marks"])
    assert all(seen["values"])
    assert {MARKUP, "=1+1"} <= set(seen["cells"])
    assert {label[-4:] for label in seen["axes"]} == {"2026"}
    assert {label.lstrip("\N{MINUS SIGN}").isdigit() for label in seen["counts"]} == {True}
    assert seen["smallest"] >= 12
    assert max(seen["printed"]) <= A4_TEXT_PIXELS
    assert f"{MARKUP} rubber-stamps" in seen["headlines"]
    assert seen["bold"] == seen["requests"] == seen["deadLinks"] == 0
    assert seen["sections"] == SECTIONS.split()
    assert seen["overflow"] <= 0


def test_a_section_with_no_data_is_left_out(tmp_path):
    page = run(tmp_path, "episodes", [episode()]).report().read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["places", "spread"]


def test_names_stay_distinct_and_reorder_nothing(tmp_path):
    north, south = (f"{'a' * 300}{side}{'z' * 300}" for side in "NS")
    means = {north: 0.9, south: 0.8, "evil\u202eeman": -0.9, "\u05e9\u05d5\u05e7": -0.8, "p": 0}
    store = rated(tmp_path, [visit(n, p, mean) for p, mean in means.items() for n in range(30)])
    page = store.report().read_text()
    assert "\u202e" not in page
    assert "evil\\u202eeman has the worst" in page
    assert "\u2068\u05e9\u05d5\u05e7\u2069 is worse" in page
    assert len(set(re.findall(r'class="prose">(a[^<]*)', page))) == 2


def test_a_long_list_says_what_it_leaves_out_and_shows_what_the_cards_name(tmp_path):
    visits = [
        visit(agent, f"p{n}", n / 50, tick=tick)
        for n in range(32)
        for agent in range(60)
        for tick in range(6 if n == 11 else 1)
    ]
    store = rated(tmp_path, visits)
    sections = dict(
        re.findall(r'<section id="(\w+)"(.*?)</section>', store.report().read_text(), re.S)
    )
    named = {place for card in cards(store) for place in card.places}
    assert "p11" in named
    for table in sections["places"].split("<table>")[1:]:
        assert named <= set(re.findall(r">(p\d+)<", table))
    assert "of 32 places" in sections["spread"]
    assert "These are 8 of 32 places" in sections["trends"]
