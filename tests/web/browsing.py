"""The page's server on a free port, and a real Chromium."""

import shutil
import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from otelbridge.web.server import Server


@contextmanager
def serving(site):
    with Server(site, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


@contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "Chromium is missing; run scripts/setup-browser"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser
