from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, open_in

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a URL, a file, or an OUT's morning page. The page's `requests` are its URLs."""
    with ExitStack() as pages:

        def go(place, *size, **options):
            if "://" not in str(place):
                place = Path(place)
                place = (place / "report/index.html" if place.is_dir() else place).as_uri()
            page, requests = pages.enter_context(open_in(browser, place, *size, **options))
            page.requests = requests
            return page

        yield go
