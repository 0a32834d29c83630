"""The explorer in Chromium, on a store that fills and a server that goes away."""

import os
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, settle, tab
from tests.model_cases import scene
from tests.serving import serving
from tests.support import episode

TOKEN = "made-up-for-this-test"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_with_a_token_it_starts_empty_fills_and_outlives_the_server(browser, tmp_path):
    environment = os.environ | {"BELIEFWAX_TOKEN": TOKEN}
    with tab(browser, http_credentials={"username": "", "password": TOKEN}) as page:
        with serving(tmp_path, env=environment) as server:
            assert server.http.get("/").status_code == 401
            server.http.headers["authorization"] = f"Bearer {TOKEN}"
            page.goto(server.url)
            expect(page.locator(".empty")).to_contain_text("There are no findings yet")
            expect(page.locator("#status")).to_have_text("Live")

            server.post("episodes", [episode(n, tick=n) for n in range(3)])
            page.get_by_role("link", name="Only depot has a track record").click()
            page.locator("#history").get_by_role("button", name="safety").click()
            page.locator("#history .view:not([hidden]) summary").click()
            server.post("episodes", [episode(3, tick=3)])
            expect(page.locator(".totals")).to_contain_text("4 episodes")
            settle(page)
            expect(page.locator("#history [aria-pressed=true]")).to_have_text("safety")
            expect(page.locator("#history details[open] tbody tr")).to_have_count(4)
            expect(page.locator("#history details[open] summary")).to_be_focused()
            assert str(tmp_path) not in page.content()

        expect(page.locator("#lost")).to_contain_text("The server does not answer")
        expect(page.locator(".totals")).to_contain_text("4 episodes")
        with serving(tmp_path, "--port", urlsplit(page.url).port, env=environment) as server:
            server.http.headers["authorization"] = f"Bearer {TOKEN}"
            server.post("episodes", [episode(4, tick=4)])
            expect(page.locator(".totals")).to_contain_text("5 episodes")
            expect(page.locator("#lost")).to_be_hidden()

            server.post("scenes", scene("enter A; enter B; put key box; leave B; move key box bag"))
            page.get_by_role("link", name="Rooms").click()
            page.locator("#wrong").get_by_role("link", name="hall").click()
            outside = page.locator(".outside")
            expect(outside).to_contain_text("Wrongly thinks the box holds the key")
            page.locator(".story").get_by_role("link", name="Previous").click()
            expect(outside).to_contain_text("Rightly thinks the box holds the key")
            page.locator("#step").press("ArrowLeft")
            expect(outside).to_contain_text("Nobody")


def test_the_demo_fills_as_one_watches(browser, tmp_path):
    with serving(tmp_path, "--serve", command="demo") as server, tab(browser) as page:
        page.goto(server.url)
        events = page.locator(".totals li", has_text="events")
        expect(events).not_to_have_text(events.inner_text())
        expect(page.locator(".findings li").first).to_be_visible()
        page.close()
        assert server.stop() == 0
