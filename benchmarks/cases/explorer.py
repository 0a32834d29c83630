"""The explorer in Chromium, on a default `serve` that holds a million beliefs."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, takewhile
from threading import Event
from typing import TYPE_CHECKING

from benchmarks.bench import Bench
from benchmarks.cases.serving import EVENTS_A_SECOND, send_trickle, served, store_of, trickle_of
from benchmarks.findings import Finding
from benchmarks.measuring import BenchmarkError
from benchmarks.workloads import million
from deploy.local.broker import HOST

if TYPE_CHECKING:
    from playwright.sync_api import Page

_TRICKLE_SECONDS = 60
_HAS_ROWS = "() => document.querySelector('td, .totals li')"
_IS_WHOLE = """() => !document.querySelector(
    '[data-state="partial"], .view:not([hidden]) .chart:not(:has(.trace))')"""


def views(bench: Bench) -> Iterator[Finding]:
    """Each is opened by its address, and timed to its first figures and to its last chart."""
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        raise BenchmarkError("the explorer is measured in a browser; install Chromium")
    held = bench.sized(1_000_000)
    records = million(bench.scale).records(held + _TRICKLE_SECONDS * EVENTS_A_SECOND)
    episodes = (value for _, _, value in records)
    store = store_of(bench, islice(episodes, held))
    trickle, is_done = trickle_of(episodes, _TRICKLE_SECONDS), Event()
    past = f"as_of_tick={held * 9 // 10_000}"
    addresses = {
        "findings": "",
        "places": "places",
        "one place": "places?place=depot:3",
        "one belief": "belief?agent=agent:17&place=depot:3",
        "agents": "agents",
        "one agent": "agents?agent=agent:17",
        "search": "search?q=agent:17",
        "trends": "trends",
        "one place in the past": f"places?place=depot:3&{past}",
        "findings in the past": f"?{past}",
    }
    with served(store) as (_, port), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        urls = {name: f"http://{HOST}:{port}/{address}" for name, address in addresses.items()}
        page.goto(f"http://{HOST}:{port}/dead-letters")  # the browser's own start is not counted
        firsts = {name: _open(page, url) for name, url in urls.items()}
        for name, (_, whole) in firsts.items():
            yield Finding(f"{name}, whole at the first visit", whole, "s", "at most", 1)
        shown = max(first for first, _ in firsts.values())
        yield Finding("slowest view to show figures at the first visit", shown, "s", "at most", 1)

        with ThreadPoolExecutor() as threads:
            bodies = takewhile(lambda _: not is_done.is_set(), trickle)
            sending = threads.submit(send_trickle, port, bodies)
            try:
                again = max(_open(page, url)[1] for url in urls.values())
            finally:
                is_done.set()
            sending.result()
        yield Finding("slowest view, whole at a later visit under load", again, "s", "at most", 1)


def _open(page: "Page", url: str) -> tuple[float, float]:
    began = time.monotonic()
    page.goto(url, wait_until="domcontentloaded")
    page.wait_for_function(_HAS_ROWS, polling=20)
    shown = time.monotonic() - began
    page.wait_for_function(_IS_WHOLE, polling=20)
    whole = time.monotonic() - began
    if page.locator(".empty").count():
        raise BenchmarkError(f"{url}: {page.locator('.empty').inner_text()}")
    return shown, whole
