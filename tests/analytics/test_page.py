"""The report in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from beliefwax.producer.simulator import simulate
from tests.model_cases import run, stored
from tests.support import Operator, episode

MARKUP = "</script><b>x"
QUIET = "--disable-background-networking --disable-component-update --disable-sync --no-first-run"
SECTIONS = "places trends spread hearsay yield scenes loops competence health"

# Added to the page: it tries every view of every chart, and notes what the browser then shows.
PROBE = """<script>addEventListener("load", () => {
  document.querySelectorAll("button").forEach((button) => button.click());
  const all = (selector, from = document) => [...from.querySelectorAll(selector)];
  document.body.dataset.seen = JSON.stringify({
    marks: all(".chart").map((chart) => all(".trace path, .hm image", chart).length),
    labels: all(".chart text").map((label) => label.textContent.trim()),
    headlines: all(".findings h2").map((heading) => heading.textContent),
    sections: all("section").map((section) => section.id),
    requests: performance.getEntriesByType("resource").length,
    bold: all("b, tspan[style*=bold]").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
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
    assert len(seen["marks"]) == 7
    assert all(seen["marks"])
    assert {MARKUP, "=1+1"} <= set(seen["labels"])
    assert f"{MARKUP} rubber-stamps" in seen["headlines"]
    assert seen["bold"] == seen["requests"] == 0
    assert seen["sections"] == SECTIONS.split()
    assert seen["overflow"] <= 0


def test_a_section_with_no_data_is_left_out(tmp_path):
    page = run(tmp_path, "episodes", [episode()]).report().read_text()
    assert re.findall(r'<section id="(\w+)"', page) == ["places", "spread"]
