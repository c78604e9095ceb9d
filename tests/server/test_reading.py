import base64
import json
import subprocess
from pathlib import Path

import jsonschema
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient
from support import python, record, run_id, span, span_id, write

from afterlog.model.records import UPDATE, Artifact
from afterlog.model.values import citation
from afterlog.operations.many_runs import cached_trace
from afterlog.web import routes
from afterlog.web.app import create_app
from afterlog.web.routes import ROUTES

RUN = f"/api/traces/{run_id(1)}"
ARTIFACTS = f"{RUN}/steps/{span_id(3)}/artifacts"
HOSTILE = "<img src=x onerror=alert(1)>\x1b[31m =cmd() '\" \ud83d \r\nevent: x"


def test_runs_are_paged_newest_first(client, store_path):
    write(store_path, *(span(1, f"job {n}", n, n + 1, run=1000 + n) for n in range(205)))
    first = client.get("/api/traces").json()
    assert (len(first["runs"]), first["next_offset"]) == (50, 50)
    pages = [client.get(f"/api/traces?limit=200&offset={at}").json() for at in (0, 200)]
    assert [page["next_offset"] for page in pages] == [200, None]
    names = [run["name"] for page in pages for run in page["runs"]]
    assert names == [f"job {n}" for n in reversed(range(205))]


@pytest.mark.parametrize(
    "limit", ["0", "201", "-1", "1.5", "1.0", "1e2", "ten", "", "null", " 5", "٥", "9" * 5000]
)
def test_any_other_limit_is_refused(client, limit):
    answer = client.get("/api/traces", params={"limit": limit})
    assert answer.status_code == 400
    assert "an integer from 1 to 200" in answer.json()["message"]


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/traces?limit=1&limit=2", 400, "twice"),
        ("/api/traces?scop=a", 400, "no parameter 'scop'"),
        ("/api/traces?status=fine", 400, "one of ok, error"),
        ("/api/traces?since=soon", 400, "not a time"),
        ("/api/search?q=a&text=b", 400, "twice"),
        ("/api/diff?run=1&attempts=1", 400, "two integers"),
        ("/api/why?run=1&since=1d", 400, "either a run"),
        ("/api/sql?query=SELECT 1&seconds=nan", 400, "up to 60"),
        ("/api/sql?query=DELETE FROM runs", 400, ""),
        ("/api/search", 400, "Give text"),
        ("/api/cost?tz=../../etc/passwd", 400, "not a time zone"),
        ("/api/traces/ffff", 404, "No run starts with"),
        ("/api/traces/a.b", 400, "a run's id"),
        ("/api/traces/1a%0A/why", 400, "a run's id"),
        ("/api/traces/%2e%2e", 400, "a run's id"),
        (f"{RUN}/steps/ffff", 404, "no span"),
        (f"{ARTIFACTS}/%2e%2e", 400, "letters, digits"),
        (f"{ARTIFACTS}/a%00b", 400, "letters, digits"),
        (f"{ARTIFACTS}/..%2f..%2findex.db", 404, "Not Found"),
        (f"{ARTIFACTS}/index.db", 404, "no artifact"),
        ("/static/%2e%2e/app.py", 404, "Not Found"),
        ("/static/a%00", 404, "Not Found"),
    ],
)
def test_a_bad_request_says_why(client, filled, path, status, words):
    answer = client.get(path)
    assert (answer.status_code, words in answer.json()["message"]) == (status, True), answer.text


def test_answers_are_those_of_the_command_line(client, filled, cli):
    assert client.get("/api/traces").json()["runs"] == cli.json("runs")
    assert client.get(f"{RUN}/why").json()["symptoms"] == cli.json("why", run_id(1)) != []
    assert [client.get(f"{RUN}/report").json()] == cli.json("report", run_id(1))
    assert [client.get("/api/diff?a=1&b=2").json()] == cli.json("diff", "1", "2")
    assert client.get("/api/cost").json()["rows"] == cli.json("cost")
    assert client.get(f"{RUN}/export").text == cli("export", run_id(1)).stdout


def test_a_run_is_lean_and_a_step_is_whole(client, filled):
    outline = client.get(RUN)
    assert "long long" not in outline.text
    chat = outline.json()["spans"][1]
    assert (chat["name"], chat["start_ms"], chat["end_ms"], chat["tokens"]) == (
        "chat",
        2e3,
        3e3,
        110,
    )
    step = client.get(f"{RUN}/steps/{chat['id']}").json()
    assert step["data"]["input"] == "needle " + "long " * 500
    assert step["data"]["image"]["media_type"] == "image/png"
    assert base64.b64decode(step["data"]["image"]["base64"]).startswith(b"\x89PNG")
    assert [event["text"] for event in step["events"]] == ["churn blocked"]


def test_search_is_paged(client, filled):
    pages = [client.get(f"/api/search?q=NEEDLE&limit=1&offset={at}").json() for at in (0, 1)]
    found = [(page["hits"][0]["run"], page["next_offset"]) for page in pages]
    assert sorted(run for run, _ in found) == [run_id(1), run_id(2)]
    assert [following for _, following in found] == [1, None]


@pytest.mark.parametrize(
    ("name", "media_type", "start"),
    [
        ("/page.html", "text/plain; charset=utf-8", b"<script>"),
        ("/plan.json", "text/plain; charset=utf-8", b'{\n  "steps"'),
        ("/drawing.svg", "application/octet-stream", b"<svg>"),
        ("/frame.html", "image/png", b"\x89PNG"),
        ("?name=out/a frame.png", "text/plain; charset=utf-8", b"no picture"),
    ],
)
def test_an_artifact_is_never_a_document(client, filled, name, media_type, start):
    answer = client.get(ARTIFACTS + name)
    assert (answer.headers["content-type"], answer.content[: len(start)]) == (media_type, start)
    assert answer.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in answer.headers["content-security-policy"]


def test_an_exported_page_is_a_download(client, filled):
    answer = client.get(f"{RUN}/export?format=html")
    assert answer.text.startswith("<!doctype html>")
    assert answer.headers["content-type"] == "application/octet-stream"
    assert answer.headers["content-disposition"].startswith("attachment")


def test_hostile_text_stays_text(client, store_path):
    fields = {"data": {HOSTILE: HOSTILE}, "artifacts": [Artifact("a", "text", HOSTILE)]}
    write(
        store_path, span(1, HOSTILE, 0, 1, status="error", error=HOSTILE, **fields), scope=HOSTILE
    )
    stored = HOSTILE.replace("\ud83d", "\\ud83d")
    assert client.get(RUN).json()["spans"][0]["name"] == stored
    assert client.get(f"{RUN}/steps/{span_id(1)}").json()["data"] == {stored: stored}
    assert client.get(f"{RUN}/steps/{span_id(1)}/artifacts/a").text == stored
    assert client.get("/api/about").json()["scopes"] == [stored]
    assert len(client.get("/api/traces", params={"scope": stored}).json()["runs"]) == 1
    assert client.get("/api/search", params={"q": "=cmd() '\""}).json()["hits"]
    assert client.get("/api/search?q=%ed%a0%bd").status_code == 200


def test_a_large_run_is_kept_only_while_it_stays_the_same(store, store_path):
    write(store_path, span(1, "big", 0, 9), *(span(n, "s", 1, 2, parent=1) for n in range(2, 1100)))
    assert store.call(cached_trace, "1") is store.call(cached_trace, "1")
    write(store_path, record(UPDATE, 1.5, span=7, data={"late": True}))
    assert routes.step(store, "1", span_id(7)).data == {"late": True}
    write(store_path, record("log", 1.5, span=7))
    assert len(routes.step(store, "1", span_id(7)).events) == 1
    write(store_path, span(5000, "make", 3, 4, run=2, data={"session_run": run_id(1)}))
    assert store.call(cached_trace, "1").span(span_id(5000)).name == "make"


def closed(schema):
    """The schema, made to refuse any key that it does not describe."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | extra


@pytest.fixture
def with_a_rule():
    Path("afterlog.toml").write_text('[[check]]\nnever = "edit"')


def test_the_description_fits_every_answer(with_a_rule, client, filled):
    described = client.get("/api/openapi.json").json()
    queries = {
        "diff": ["a=1&b=2", "run=1&attempts=1,2"],
        "artifact": ["", "name=plan.json"],
        "sql": ["query=SELECT * FROM spans"],
        "diff_attempts": ["a=1&b=2"],
        "search": ["q=needle", "q=churn"],
        "artifact_by_name": ["name=frame.html"],
        "report_scopes": ["since=2020-01-01"],
        "cost": [f"by={by}" for by in ("day", "week", "model", "scope", "run")],
        "compare": ["by=name"],
        "step_words": [f"other_run=1&other_span={span_id(5)}"],
        "matching_rows": ["text=needle"],
        "attempt_pair": [f"series={span_id(3)}&a=1&b=2"],
        **dict.fromkeys(("groups", "cost_list"), ("by=name",)),
        "hit_list": ["q=needle"],
        "label_values": ["label=name"],
    }
    for path in ROUTES:
        operation = described["paths"][path]["get"]
        number = 3 if "artifacts" in path else 2
        url = path.format(run=run_id(2), span=span_id(number), name="page.html")
        for query in queries.get(operation["operationId"], [""]):
            answer = client.get(f"{url}?{query}")
            assert answer.status_code == 200, (path, answer.text)
            media_type = answer.headers["content-type"].partition(";")[0]
            if schema := operation["responses"]["200"]["content"][media_type].get("schema"):
                whole = closed(schema | {"components": described["components"]})
                jsonschema.Draft202012Validator(whole).validate(answer.json())


def test_a_report_with_no_run_covers_them_all(client, filled):
    assert client.get("/api/report").json()["runs"] == 2
    assert client.get("/api/report?run=latest").json()["runs"] == 1


def test_a_host_can_mount_it(store, filled):
    app = create_app(store, token="t", hosts=["studio.test"])
    client = TestClient(Starlette(routes=[Mount("/api/companion", app)]), "http://studio.test")
    page = client.get("/api/companion?token=t")
    assert str(page.url) == "http://studio.test/api/companion/?token=t"
    assert page.headers["content-type"].startswith("text/html")
    links = [part.split('"')[0] for key in ('src="', 'href="') for part in page.text.split(key)[1:]]
    files = [page.url.join(link) for link in links if not link.startswith(("#", "data:"))]
    assert files and all(file.path.startswith("/api/companion/static/") for file in files)
    assert {client.get(file).status_code for file in files} == {200}
    assert client.get("/api/companion/api/traces").status_code == 401
    assert client.get("/api/companion/traces").status_code == 401
    assert client.post("/api/companion/v1/traces", json={}).status_code == 401
    client.headers["authorization"] = "Bearer t"
    assert client.post("/api/companion/v1/traces", json={}).json() == {}
    for traces in ("/api/companion/api/traces", "/api/companion/traces"):
        assert len(client.get(f"{traces}?limit=1").json()["runs"]) == 1
    assert client.get(f"/api/companion{ARTIFACTS}/page.html").text.startswith("<script>")
    described = client.get("/api/companion/api/openapi.json").json()
    assert described["servers"] == [{"url": "/api/companion"}]


def test_routes_need_no_extra_and_the_server_names_it(filled):
    code = """
        import sys, msgspec
        sys.modules.update(dict.fromkeys(["starlette", "uvicorn", "anyio"]))
        from afterlog.cli.main import cli
        from afterlog.web import routes
        print(msgspec.json.encode(routes.trace(afterlog.Store(), "1").as_json()).decode())
        cli(["serve", "--port", "0"])
    """
    done = subprocess.run(python(code), capture_output=True, text=True)
    assert json.loads(done.stdout)["run"]["name"] == "fix"
    assert (done.returncode, "pip install '.[serve]'" in done.stderr) == (1, True)


def test_a_prompt_has_the_tool_output_that_it_cites(client, store_path):
    told = {"role": "tool", "content": citation(span_id(2)), "span": span_id(2)}
    tool = span(2, "Bash", 0, 1, parent=1, kind="tool", data={"output": "3 passed"})
    call = span(3, "chat", 1, 2, parent=1, kind="model", data={"input": [told]})
    write(store_path, span(1, "session", 0, 2), tool, call)
    for path in (f"steps/{span_id(3)}", f"waterfall/{span_id(3)}", "export?format=html"):
        text = client.get(f"{RUN}/{path}").text
        assert "3 passed" in text and told["content"] not in text, path


def test_a_download_comes_in_few_pieces(store, store_path):
    write(store_path, span(1, "big", 0, 9), *(span(n, "s", 1, 2, parent=1) for n in range(2, 2000)))
    pieces = list(routes.export(store, "1").pieces)
    assert 1 < len(pieces) < 10 and b"".join(pieces) == b"".join(store.export("1"))
