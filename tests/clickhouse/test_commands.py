"""The commands on a database: what they refuse, and what they never repeat."""

import asyncio
import json
import os
import socket
import sys

import pytest
from clickhouse.engine_server import PASSWORD, EngineServer, certificate
from mcp import Client, StdioServerParameters
from starlette.testclient import TestClient
from support import AFTERLOG, run_id, span, span_id, stored_bytes, write

import afterlog
from afterlog.model.errors import AfterlogError, NotFoundError, UsageError
from afterlog.web.app import create_app

TOKEN = {"authorization": "Bearer t"}
WRONG = "not-" + "the-password"


@pytest.fixture
def pushed(store, server, database):
    write(store.path, span(1, "fix login", 0, 2), span(1, "fix login", 5, 6, run=2))
    store.push(server.url(database))
    return server.url(database)


def test_the_reading_commands_work_over_http(pushed, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_DIR", pushed)
    for words in (["runs"], ["show", "1"], ["search", "login"], ["sql", "SELECT name FROM runs"]):
        assert "fix login" in cli(*words).stdout
    empty = cli("runs", "--host", "other")
    assert "clickhouse://127.0.0.1:" in empty.stdout + empty.stderr
    assert PASSWORD not in empty.stdout + empty.stderr
    assert os.listdir() == []


def test_tls_trusts_only_the_authority_that_it_is_given(store, engine_folder, database, cli):
    authority, other = (certificate(name) for name in ("team", "other"))
    write(store.path, span(1, "fix login", 0, 2))
    with EngineServer(engine_folder, authority) as server:
        url = server.url(database)
        assert url.startswith("clickhouses://")
        misnamed = url.replace("127.0.0.1", "localhost")
        for bad, error, words in (
            (url, AfterlogError, "not trusted: self.signed"),
            (f"{url}?ca_cert={other}", AfterlogError, "not trusted: self.signed"),
            (f"{misnamed}?ca_cert={authority}", AfterlogError, "not trusted: Hostname mismatch"),
            (f"{url}?ca_cert=nowhere.pem", UsageError, "No such file"),
            (f"{url}?ca_cert={authority}.key", UsageError, "no PEM certificate"),
            (f"{url.replace('s://', '://')}?ca_cert={authority}", UsageError, "is for TLS"),
        ):
            with pytest.raises(error, match=words) as raised:
                store.push(bad, patience=0)
            assert PASSWORD not in str(raised.value)
        assert server.queries == []
        assert store.push(f"{url}?ca_cert={authority}").records == 2
        listed = cli.json("runs", "--store", f"{url}?ca_cert={authority}")
        server.shutdown()
    assert [run["name"] for run in listed] == ["fix login"]


def test_tls_never_falls_back_to_plain_text(store, server, database):
    write(store.path, span(1, "job", 0, 1))
    with pytest.raises(AfterlogError, match="does not answer in TLS"):
        store.push(server.url(database).replace("://", "s://"), patience=0)
    assert server.queries == []


def test_a_read_only_user_can_read(pushed, server):
    server.read_only = True
    with afterlog.Store(pushed) as team:
        assert len(team.runs()) == len(team.search("login")) == 2
        assert len(list(team.events())) == 4
        assert team.sql("SELECT count(*) FROM spans").rows == [(2,)]
        assert list(team.iter_sql("SELECT unhex('ff')").rows) == [("\ufffd",)]
        assert len(list(team.iter_runs())) == len(team.why(scope="test").runs) == 2


def test_the_web_api_reads_a_database_and_refuses_to_write(pushed, store):
    def client(source):
        return TestClient(create_app(source, token="t"), "http://localhost", headers=TOKEN)

    with afterlog.Store(pushed) as team, client(team) as remote, client(store) as local:
        run = f"traces/{run_id(1)}"
        for path in (
            *("traces", "events", "search?q=login", "cost?by=model", "report/rules"),
            *(f"{run}/waterfall", f"{run}/steps/{span_id(1)}", f"{run}/why", f"{run}/report"),
            *(f"{run}/conversation", f"{run}/windows", f"{run}/export?format=otlp&content=0"),
        ):
            got, wanted = (one.get(f"/api/{path}") for one in (remote, local))
            assert got.status_code == 200, got.text
            assert _hostless(got.text) == _hostless(wanted.text)
        assert PASSWORD not in remote.get("/api/about").raise_for_status().text
        refused = remote.post("/api/events", json={"type": "deploy"})
        assert refused.is_client_error
        assert "a database" in refused.text


def _hostless(text):
    return json.loads(text, object_hook=lambda fields: fields | {"host": None})


def test_the_mcp_tools_read_a_database(pushed):
    calls = {
        "list_runs": {"host": os.uname().nodename},
        "outline": {"run": "1"},
        "search": {"text": "login"},
        "sql": {"query": "SELECT name FROM runs"},
        "annotate": {"run": "1", "note": "seen"},
    }

    async def ask():
        environ = {**os.environ, "AFTERLOG_DIR": pushed}
        async with Client(StdioServerParameters(command=AFTERLOG, args=["mcp"], env=environ)) as c:
            return [(await c.call_tool(*call)).content[0].text for call in calls.items()]

    *read, written = asyncio.run(ask())
    assert all("fix login" in text for text in read)
    assert "is a database" in written
    assert PASSWORD not in str([read, written])


def test_recording_stays_local_when_the_environment_names_a_database(pushed, cli, monkeypatch):
    monkeypatch.setenv("AFTERLOG_DIR", pushed)
    cli("run", "--", "true")
    assert cli.json("push", pushed)[0]["runs"] == 1
    assert len(cli.json("runs")) == 3
    assert os.listdir() == []


@pytest.mark.parametrize(
    "words",
    [
        "import",
        "doctor",
        "prune --older-than 1d",
        "clear test --yes",
        "verify",
        "run true",
        "push x://y",
    ],
)
def test_commands_that_need_files_refuse(words, server, cli):
    command, *rest = words.split()
    done = cli(command, "--store", server.url("none"), *rest, code=2)
    assert "a folder" in done.stderr
    assert PASSWORD not in done.stderr
    assert os.listdir() == server.queries == []


def test_credentials_come_from_the_environment_and_are_kept_nowhere(
    store, server, database, engine_folder, cli, monkeypatch
):
    write(store.path, span(1, "job", 0, 1))
    refused = cli("push", server.url(database, WRONG), code=1)
    assert "refused the user or the password" in refused.stderr
    monkeypatch.setenv("CLICKHOUSE_USER", "ann")
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", PASSWORD)
    done = cli("push", server.url(database, None))
    assert done.stdout.startswith("Pushed 2 records of 1 run to clickhouse://127.0.0.1:")
    everything = refused.stderr + done.stdout + str(server.queries) + str(stored_bytes(store.path))
    assert WRONG not in everything
    assert PASSWORD not in everything


def test_a_server_that_is_not_there(store, cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}/runs"
        done = cli("runs", "--store", f"clickhouse://ann:{WRONG}@{place}", code=1)
    assert done.stderr == f"afterlog: Cannot reach clickhouse://{place}: Connection refused.\n"


@pytest.mark.parametrize(
    "url",
    [
        "clickhouse://ann:{}@127.0.0.1:port/runs",
        "clickhouse://ann:{}",
        "clickhouse://127.0.0.1:1/runs?password={}",
        "clickhouse://127.0.0.1:1/runs?password=x@{}",
        "clickhouse://ann:{}@127.0.0.1:1/a`b",
        "http://127.0.0.1:1/@{}/v1/traces",
        "clickhouse:/ann:{}@127.0.0.1:1",
        "postgres://ann:{}@127.0.0.1:1/runs",
        "chdb://ann:{}@folder",
    ],
)
def test_a_bad_url_is_explained_without_being_repeated(url, store):
    for attempt in (store.push, lambda given: afterlog.Store(given).runs()):
        with pytest.raises(UsageError) as raised:
            attempt(url.format(WRONG))
        assert WRONG not in str(raised.value)
    assert os.listdir() == []


def test_the_embedded_engine_keeps_a_private_folder(store, cli, tmp_path):
    write(store.path, span(1, "job", 0, 1))
    assert "Nothing has been pushed" in cli("runs", "--store", "chdb://engine", code=1).stderr
    assert os.listdir() == []
    assert "holds other files" in cli("push", f"chdb://{tmp_path}", code=2).stderr
    cli("push", "chdb://engine")
    assert os.stat("engine").st_mode & 0o77 == 0
    assert cli.json("runs", "--store", "chdb://engine")[0]["name"] == "job"


def test_an_engine_that_another_process_holds(engine_folder, cli):
    done = cli("push", f"chdb://{engine_folder}", "--patience", "0", code=1)
    assert "is in use by another process" in done.stderr


def test_tables_of_another_program_are_left_alone(store, team, url, pushed):
    with team.index.engine.client() as client:
        client.command("ALTER TABLE run_rows MODIFY COMMENT 'billing'")
    with pytest.raises(AfterlogError, match=r"run_rows in .* was not made by afterlog"):
        store.push(url)


def test_an_empty_database_says_so(team):
    with pytest.raises(NotFoundError, match="Nothing has been pushed to chdb://"):
        team.runs()


def test_the_missing_extra_is_named(store, url, monkeypatch):
    monkeypatch.setitem(sys.modules, "clickhouse_connect.driver", None)
    with pytest.raises(AfterlogError, match=r"pip install '.\[clickhouse\]'"):
        store.push(url)
