"""Settings for every test: repeatable property tests, visible skips, and a browser."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("book", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("book")


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not os.environ.get("IPBOOK_DATA"):
        pytest.skip("needs the full benchmarks: set IPBOOK_DATA to their folder")
    if item.get_closest_marker("cuda"):
        from ipbook.devices import resolve_device

        if resolve_device(None).type != "cuda":
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="module")
def browser():
    """A Chromium on PATH, or else Playwright's. Under CI, having neither is a failure."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        on_path = shutil.which("chromium") or shutil.which("chromium-browser")
        path = on_path or playwright.chromium.executable_path
        if not Path(path).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("browser tests need Chromium: run `.venv/bin/playwright install chromium`")
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield chromium
        chromium.close()
