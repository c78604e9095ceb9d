import os
import socket
import stat
import subprocess
import sys
import textwrap

import pytest
from serving import serving
from support import ROOT

from afterlog.web.routes import ROUTES

EVENT = {"type": "log"}


def test_every_reading_route_needs_the_token(client, filled):
    del client.headers["authorization"]
    for path in (*ROUTES, "/api/stream"):
        url = path.format(run="1", span="2", name="a")
        for sent in ({}, {"params": {"token": "é"}}, {"headers": {"authorization": "Bearer tt"}}):
            answer = client.get(url, **sent)
            assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
    assert client.get("/api/traces?token=").status_code == 401
    assert client.get("/api/traces?token=t").status_code == 200
    assert client.get("/api/traces", headers={"authorization": "bearer t"}).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "127.0.0.1:4318"}, 200),
        ({"host": "[::1]:4318"}, 200),
        ({"host": "LOCALHOST:1", "origin": "http://localhost:1"}, 200),
        ({"host": "rebound.test"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
        ({"host": "127.0.0.1.rebound.test"}, 403),
        ({"host": "localhost@rebound.test"}, 403),
        ({"host": ""}, 403),
        ({"origin": "https://other.test"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, store, headers, status):
    answers = [client.get(path, headers=headers) for path in ("/", "/api/traces")]
    answers += [client.post(p, json=EVENT, headers=headers) for p in ("/api/events", "/v1/traces")]
    assert {answer.status_code for answer in answers} == {status}
    assert not any("access-control-allow-origin" in answer.headers for answer in answers)
    assert len(list(store.events())) == (status == 200)


def test_the_viewer_may_load_only_its_own_files(client):
    headers = client.get("/").headers
    policy = dict(part.split(None, 1) for part in headers["content-security-policy"].split(";"))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert headers["referrer-policy"] == "no-referrer"


def test_on_loopback_only_reading_needs_the_token(served):
    assert served.origin.startswith("http://127.0.0.1:")
    assert len(served.token) >= 32
    assert served.bare.post("/api/events", json=EVENT).status_code == 200
    assert served.bare.get("/api/events").status_code == 401
    assert len(served.read("/api/events")["records"]) == 1


def test_behind_a_proxy_writing_needs_the_token():
    with serving("--allow-host", "traces.test", "--token", "a+b/c&d") as served:
        assert served.token == "a+b/c&d"
        named = {"json": EVENT, "headers": {"host": "traces.test"}}
        assert served.bare.post("/api/events", **named).status_code == 401
        assert served.post("/api/events", **named).status_code == 200


def test_on_another_address_writing_needs_the_token():
    """It listens on every interface of a network namespace that has only loopback."""
    inside = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
    if subprocess.run(["env", *inside, "true"], capture_output=True).returncode:
        pytest.skip("this system has no network namespaces")
    code = """
        from serving import serving
        with serving("--host", "0.0.0.0") as served:
            for client in (served.bare, served):
                for path in ("/api/events", "/v1/traces"):
                    print(client.post(path, json={"type": "log"}).status_code)
    """
    command = [*inside, sys.executable, "-c", textwrap.dedent(code)]
    said = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")})
    assert said.split() == [b"401", b"401", b"200", b"200"]


def test_the_browser_gets_a_ticket_that_works_once(tmp_path, monkeypatch):
    os.mkfifo(opened := tmp_path / "opened")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(stat.S_IRWXU)
    monkeypatch.setenv("BROWSER", str(browser))
    with serving() as served:
        url = opened.read_text().strip()
        assert served.token not in url
        first, second = (served.bare.get(url, follow_redirects=True) for _ in range(2))
        assert (str(first.url), str(second.url)) == (served.url, url)


def test_a_store_keeps_its_address_until_the_token_is_renewed(store_path, tmp_path, cli):
    def address(*args):
        with serving(*args) as served:
            return served.port, served.token

    port, token = address()
    assert address("--token", "mine") == (port, "mine")
    with socket.create_server(("127.0.0.1", port)):
        moved = address("--store", os.path.relpath(store_path))
    assert moved[0] != port and moved[1] == token
    (file,) = (tmp_path / "home").rglob("servers/*")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and "mine" not in file.read_text()
    assert not store_path.exists()
    renewed = address("--new-token")
    assert renewed[1] != token and renewed[1] in file.read_text()
    assert address("--store", tmp_path / "other")[1] != renewed[1]
    assert "--new-token" in cli("serve", "--new-token", "--token", "mine", code=2).stderr


def test_what_stops_it_from_starting_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli("serve", "--port", port, code=1).stderr
    assert "A token is" in cli("serve", "--port", 0, "--token", "", code=2).stderr
