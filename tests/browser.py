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
def open_page(url, width=1280, height=900):
    """The page, and the URLs that it has requested."""
    chromium = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page, requests = browser.new_page(viewport={"width": width, "height": height}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page, requests
        browser.close()
