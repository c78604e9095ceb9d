import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount
from support import CHROMIUM, span, write

from afterlog.web.app import create_app


@pytest.fixture
def prefix(store):
    """The address of the app inside a host's own server."""
    host = Starlette(routes=[Mount("/api/companion", create_app(store, token="t"))])
    server = uvicorn.Server(uvicorn.Config(host, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/api/companion"
        server.should_exit = True
        thread.join()


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_viewer_works_under_a_prefix(prefix, store_path):
    write(store_path, span(1, "first job", 0, 5), span(2, "inner step", 1, 2, parent=1))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        answers = []
        page.on("response", lambda answer: answers.append((answer.url, answer.status)))
        with page.expect_response("**/api/stream"):
            page.goto(f"{prefix}?token=t")
        write(store_path, span(1, "later job", 9, 10, run=2))
        page.get_by_text("later job").first.wait_for()
        page.get_by_text("first job").first.click()
        page.get_by_text("inner step").first.wait_for()
    assert [one for one in answers if not one[0].startswith(prefix) or one[1] >= 400] == []
