"""A real server and a real browser. Every page fails its test on an error or a stray request."""

import os
import re

import pytest
from playwright.sync_api import expect, sync_playwright
from serving import serving
from support import CHROMIUM
from viewer import scenes

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
expect.set_options(timeout=20_000)


def clean_environment(home):
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "TZ": "UTC"}


# For a module only: while Playwright is up, no other test in the process can start an event loop.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH")
    environment = clean_environment(tmp_path_factory.mktemp("browser"))
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET, env=environment)


@pytest.fixture(scope="session")
def scenes_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "store"
    scenes.write_all(path)
    return path


@pytest.fixture(scope="module")
def scenes_url(scenes_store):
    folder = scenes_store.parent
    with serving("--store", scenes_store, env=clean_environment(folder), cwd=folder) as served:
        yield served.url


@pytest.fixture(scope="module")
def served(shared):
    """A server of the store that the module's own fixture `shared` writes."""
    with serving("--store", shared, env=clean_environment(shared.parent)) as server:
        yield server


@pytest.fixture
def go(served, visit):
    """Opens the viewer on that store, at a path."""
    return lambda path, **options: visit(f"{served.url}#/{path}", **options)


@pytest.fixture
def live_url():
    """A server of the test's own store."""
    with serving() as served:
        yield served.url


@pytest.fixture
def visit(browser):
    """Opens an address. `refusals` allows the browser's own log of a request that was refused."""
    contexts, faults = [], []

    def open_page(url, *, refusals=False, **options):
        place = re.split(r"[?#]", url)[0]
        options = {"viewport": {"width": 1400, "height": 800}, "timezone_id": "UTC"} | options
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()

        def on_console(message):
            if not (refusals and message.text.startswith("Failed to load resource")):
                faults.append(message.text)

        def on_request(request):
            if not request.url.startswith((place, "data:", "blob:")):
                faults.append(f"a request for {request.url}")

        page.on("console", on_console)
        page.on("request", on_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(url)
        return page

    yield open_page
    seen = list(faults)
    for context in contexts:
        context.close()
    assert seen == []


@pytest.fixture
def view(scenes_url, visit):
    """Opens the viewer on the scenes, at a path such as `runs/1a`."""
    return lambda path, **options: visit(f"{scenes_url}#/{path}", **options)
