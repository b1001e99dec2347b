"""Open a page in the system's Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.helpers import needs

OFFLINE = [
    "--disable-background-networking",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        yield browser
        browser.close()


@contextmanager
def open_in(browser, url, width=1280, height=900, **options):
    """The page, and the URLs that it has requested. An error in its scripts fails the test."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        yield page, requests
        assert not errors


@contextmanager
def open_page(url, width=1280, height=900):
    with chromium() as browser, open_in(browser, url, width, height) as opened:
        yield opened


def pictures_load(page):
    """For each picture in the page, whether it decodes."""
    return page.evaluate(
        """Promise.all([...document.images].map(image => {
            image.loading = 'eager';
            return image.decode().then(() => true, () => false);
        }))"""
    )


def overflows(page):
    """Whether the page, or a table in it, must be scrolled sideways."""
    return page.evaluate(
        """[document.documentElement, ...document.querySelectorAll('.scroll')]
            .some(box => box.scrollWidth > box.clientWidth)"""
    )
