"""Chromium, for the report and the explorer."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 90_000  # milliseconds
PHONE = {"width": 375, "height": 740}
DESKTOP = {"width": 1280, "height": 900}


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    if (program := next(filter(None, map(shutil.which, names)), None)) is None:
        if os.environ.get("CI") == "true":
            pytest.fail("the browser tests cannot run: install Chromium", pytrace=False)
        pytest.skip("THE BROWSER TESTS WERE NOT RUN: install Chromium")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def tab(browser, **options):
    """No script in it may throw, and its policy may have nothing to refuse."""
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        faults, page.requests = [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
        page.on("request", lambda request: page.requests.append(request.url))
        yield page
        assert faults == []


def settle(page):
    """Wait until the view is whole, and its charts are drawn."""
    expect(page.locator('.loading, [data-state="partial"]')).to_have_count(0)
    expect(page.locator(".view:not([hidden]) .chart:not(:has(.trace))")).to_have_count(0)
