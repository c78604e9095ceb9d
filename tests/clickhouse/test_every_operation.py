"""Every reading operation gives one answer: through Python, the CLI, MCP and HTTP, on each engine.

The front ends run in this process, since only one process can open the embedded engine.
"""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import pytest
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner
from mcp import Client
from starlette.testclient import TestClient
from support import record, span, span_id, write

import afterlog
from afterlog.cli.main import cli
from afterlog.mcp.operation_tool import OperationTool
from afterlog.mcp.server import TOOLS, create_server, tool_name
from afterlog.model.json_output import to_json
from afterlog.model.records import Artifact, Finding, Process, Usage
from afterlog.operations.declaration import all_operations
from afterlog.operations.filters import Filters
from afterlog.web.app import create_app

OPERATIONS = all_operations()
TOOL_OF = {tool.operation.name: tool for tool in TOOLS if issubclass(tool, OperationTool)}
DAY = 24 * 3600

ALL_RUNS = {"since": "2020-01-01"}
FILTERS = {
    "scope": "web",
    "agent": "coder",
    "host": "build-7",
    "since": "2026-12-02",
    "until": "2026-12-03",
    "where": ["prompt=a", "cost>0.00005"],
}
"""For each filter, a value that some of the runs have, and some do not."""


class Walk(NamedTuple):
    """How to ask one operation.

    python: Takes the store and the parameters, and returns what the command prints a line each of.
    command: The command's words, with `{parameter}` for those that it takes by position.
    cases: The parameters to try. The first is also tried with each filter.
    rows: Takes the JSON from MCP and HTTP, and returns the command's lines.
    """

    python: Callable
    command: list[str] | None
    cases: list[dict]
    rows: Callable = lambda result: [result]


def under(key):
    return lambda result: result[key]


def show(store, run=None, span=None, scope=None):
    run = run or store.runs(scope=scope)[0].id
    return [store.span(span, run)] if span else store.trace(run, content=True).spans


def artifact(store, run, name=None, limit=None, **place):
    if name is None:
        return store.artifacts(run, **place)[:limit]
    return [{"name": name, "content": store.artifact(run, name, **place)}]


def events(store, type=None, **others):
    return store.events(types=type.split(", ") if type else (), **others)


def sql(store, query, **options):
    return sql_rows(msgspec.to_builtins(store.sql(query, **options)))


def sql_rows(result):
    return [dict(zip(result["columns"], row, strict=True)) for row in result["rows"]]


def report(store, run=None, **others):
    return [store.report(run, **others) if run else store.report_scope(**others)]


def report_days(store, tz="UTC", **filters):
    return store.report_days(tz=ZoneInfo(tz), **filters)


def diff(store, run, other=None, attempts=None, series=None):
    if attempts:
        return [store.diff_attempts(run, *attempts, series=series, other_run=other)]
    return [store.diff(run, other)]


def hits_without_context(page):
    return [
        {key: value for key, value in hit.items() if key not in ("before", "after")}
        for hit in page["hits"]
    ]


def limited(method):
    """For a Python method that leaves it to the caller to take the first few."""
    return lambda store, limit=None, **others: method(store, **others)[:limit]


WALKS = {
    "runs": Walk(
        afterlog.Store.runs,
        ["runs"],
        [{}, {"status": "error"}, {"limit": 1, "sort": "cost"}],
        under("runs"),
    ),
    "context": Walk(
        lambda store, **values: [store.context(**values)],
        ["context"],
        [ALL_RUNS, {"run": "1"}, {"run": "2", "limit": 1}],
    ),
    "transcript": Walk(
        lambda store, **values: store.transcript(**values).messages,
        ["transcript"],
        [{"run": "1", "prompts": True}, {"run": "2", "turn": 1, "all": True, "sub_agents": True}],
        under("messages"),
    ),
    "changes": Walk(lambda store, run: [store.changes(run)], ["changes"], [{"run": "1"}]),
    "show": Walk(
        show,
        ["show"],
        [{"run": "1"}, {"run": "2", "span": span_id(2)}, {"scope": "web"}],
        under("spans"),
    ),
    "artifact": Walk(
        artifact,
        ["artifact", "{run}", "{name}"],
        [
            {"run": "1"},
            {"run": "1", "limit": 1},
            {"run": "1", "span": span_id(4)},
            {"run": "2", "name": "brief.md", "attempt": 1},
        ],
        lambda result: result.get("artifacts", [result]),
    ),
    "events": Walk(
        events,
        ["events"],
        [
            {"tail": 100},
            {"run": "2", "tail": 3},
            {"type": "guard.*, span.end"},
            {"source": "bin/*"},
        ],
        under("records"),
    ),
    "search": Walk(
        afterlog.Store.search,
        ["search", "{text}"],
        [
            {"text": "needle"},
            {"text": "needle", "run": "1", "kind": "artifact", "limit": 1},
            {"text": "needle", "kind": "prompt"},
        ],
        hits_without_context,
    ),
    "sql": Walk(
        sql,
        ["sql", "{query}"],
        [{"query": "SELECT id, name, spans FROM runs ORDER BY id", "limit": 2, "seconds": 30}],
        sql_rows,
    ),
    "report": Walk(report, ["report"], [{"limit": 5}, {"run": "1", "agent": "coder", "limit": 1}]),
    "report_scopes": Walk(
        limited(afterlog.Store.report_scopes),
        ["report", "--scopes"],
        [{}, {"until": "2026-12-03", "limit": 1}],
        under("scopes"),
    ),
    "report_rules": Walk(
        limited(afterlog.Store.report_rules),
        ["report", "--rules"],
        [{}, {"limit": 1}],
        under("rules"),
    ),
    "report_days": Walk(report_days, None, [{}, {"tz": "Pacific/Kiritimati"}], under("days")),
    "why": Walk(
        limited(lambda store, **given: store.why(**given).symptoms),
        ["why"],
        [{}, {"run": "2", "limit": 1}],
        under("symptoms"),
    ),
    "check": Walk(
        lambda store, **given: store.check(**given).verdicts,
        ["check"],
        [{}, {"run": "1"}],
        under("verdicts"),
    ),
    "diff": Walk(
        diff,
        ["diff", "{run}", "{other}"],
        [{"run": "1", "other": "2"}, {"run": "1", "attempts": [1, 2], "series": "draft"}],
    ),
    "compare": Walk(
        lambda store, **given: store.compare(**given).groups,
        ["compare"],
        [{"by": "prompt"}, {"by": "name", "baseline": "job 3", "limit": 2}],
        under("groups"),
    ),
    "cost": Walk(
        lambda store, **given: store.cost(**given).json_rows(),
        ["cost"],
        [
            {},
            {"by": "run", "limit": 2},
            {"by": "model", "run": "3"},
            {"by": "week", "tz": "Pacific/Kiritimati"},
            {"by": "prompt"},
        ],
        under("rows"),
    ),
}


def write_run(path, number, scope, agent, host, status="ok"):
    """A run on a day of its own, with something for every operation to show."""
    start = (number - 1) * DAY
    child = partial(span, run=number, parent=1)
    root = {"kind": "agent", "data": {"agent": agent}, "writer": Process(host, 41)}
    root["data"]["run_labels"] = {"prompt": "ba"[number % 2], "team": "core"}
    call = {"kind": "model", "usage": Usage(100 * number, 10), "source": "bin/ask.py"}
    prompt = {"model": "gpt-5-mini", "input": "needle " + "long " * 500}
    failure = {"kind": "tool", "status": "error", "error": "no such file"}
    attempts = [
        child(
            n,
            "draft",
            start + n,
            start + n + 1,
            kind="attempt",
            findings=[Finding("too-long"), Finding(f"rule-{number}")],
            artifacts=[Artifact("brief.md", "text", f"needle {n}")],
        )
        for n in (3, 4)
    ]
    write(
        path,
        span(1, f"job {number}", start, start + 20, run=number, status=status, **root),
        child(2, "chat", start + 1, start + 2, data=prompt, **call),
        *attempts,
        *(child(n, "edit", start + n, start + n + 1, **failure) for n in range(5, 11)),
        record("guard.decision", start + 1.5, number, 2, id=f"e{number}"),
        record("score", start + 30, number, id=f"s{number}", data={"name": "q", "value": number}),
        scope=scope,
    )


class FrontEnds:
    """Each method asks an operation in one way, and returns the answer as the command's lines."""

    def __init__(self, location, stack, portal):
        self.location, self.portal = str(location), portal
        self.store = stack.enter_context(afterlog.Store(location))
        app = create_app(self.store, token=None)
        self.web = stack.enter_context(TestClient(app, "http://localhost"))
        agent = Client(create_server(partial(afterlog.Store, location)))
        self.agent = stack.enter_context(portal.wrap_async_context_manager(agent))

    def python(self, name, values):
        rows = WALKS[name].python(self.store, **values)
        return json.loads(msgspec.json.encode([to_json(row) for row in rows]))

    def cli(self, name, values):
        options, words = dict(values), []
        for word in WALKS[name].command:
            if not word.startswith("{"):
                words.append(word)
            elif word.strip("{}") in options:
                words.append(options.pop(word.strip("{}")))
        for option, value in options.items():
            if option == "where":
                words += [f"--where={condition}" for condition in value]
            elif value is True:
                words.append(f"--{option.replace('_', '-')}")
            else:
                words += [f"--{option}", *map(str, value if type(value) is list else [value])]
        runner = CliRunner(env={"AFTERLOG_DIR": self.location})
        done = runner.invoke(cli, [*words, "--json"], catch_exceptions=False)
        assert done.exit_code == (1 if name == "check" else 0), done.output
        return [json.loads(line) for line in done.stdout.splitlines()]

    def http(self, name, values):
        query = {
            key: ",".join(map(str, value)) if key == "attempts" else value
            for key, value in values.items()
        }
        response = self.web.get(f"/api/{name.replace('_', '/')}", params=query)
        assert response.status_code == 200, response.text
        return WALKS[name].rows(response.json())

    def mcp(self, name, values):
        _, data = self.mcp_text(name, values | {"json": True}).split("\n| ")
        return WALKS[name].rows(json.loads(data))

    def mcp_text(self, name, values):
        arguments = values | {"max_tokens": 100_000}
        result = self.portal.call(self.agent.call_tool, tool_name(TOOL_OF[name]), arguments)
        assert not result.is_error, result.content
        return result.content[0].text


@pytest.fixture(scope="module")
def locations(tmp_path_factory, engine_folder):
    path = tmp_path_factory.mktemp("walk")
    write_run(path, 1, "web", "coder", "laptop")
    write_run(path, 2, "web", "critic", "build-7", status="error")
    write_run(path, 3, "film", "coder", "build-7")
    return path, f"chdb://{engine_folder}?database=walk"


@pytest.fixture
def engines(locations):
    Path("afterlog.toml").write_text('[[check]]\nnever = "edit"\n')
    with ExitStack() as stack:
        portal = stack.enter_context(start_blocking_portal())
        sqlite, clickhouse = (FrontEnds(location, stack, portal) for location in locations)
        sqlite.store.push(clickhouse.location)
        yield sqlite, clickhouse


def agreed_answer(engines, name, values):
    """Ask in every way, and return the one answer: its lines of JSON, and its text from MCP."""
    ways = ["python", "http", "mcp"] + (["cli"] if WALKS[name].command else [])
    expected = engines[0].python(name, values)
    assert expected, f"{values} finds nothing, so it compares nothing"
    for engine in engines:
        for way in ways:
            assert getattr(engine, way)(name, values) == expected, (way, engine.location, values)
    local_text, remote_text = (engine.mcp_text(name, values) for engine in engines)
    assert local_text == remote_text
    return expected, local_text


def parameter_names(name):
    return {parameter.name for parameter in OPERATIONS[name].request.parameters()}


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_front_end_and_engine_agrees(engines, name):
    first, *others = WALKS[name].cases
    if "filters" not in OPERATIONS[name].request.__struct_fields__:
        others.append(first)
    else:
        all_rows, all_text = agreed_answer(engines, name, first | ALL_RUNS)
        for key in sorted(parameter_names(name) & Filters.__annotations__.keys()):
            rows, text = agreed_answer(engines, name, first | ALL_RUNS | {key: FILTERS[key]})
            assert rows != all_rows and text != all_text, f"{key} changes nothing"
    for values in others:
        agreed_answer(engines, name, values)


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_walk_tries_every_parameter(name):
    tried = {key for values in WALKS[name].cases for key in values}
    assert parameter_names(name) - tried - FILTERS.keys() <= {"offset"}


def test_every_reading_command_is_walked():
    walked = {walk.command[0] for walk in WALKS.values() if walk.command}
    for name in cli.list_commands(None):
        module = import_module(cli.get_command(None, name).callback.__module__)
        assert (name in walked) == (module.SECTION in ("Read", "Explain")), name


def test_another_name_for_a_parameter_works_everywhere(engines):
    sqlite, _ = engines
    for way in (sqlite.cli, sqlite.http, sqlite.mcp):
        assert way("events", {"limit": 2}) == sqlite.python("events", {"tail": 2})


def test_a_misspelled_filter_is_refused_in_python(store):
    for method in (store.runs, store.why, store.cost, store.report_scope, store.report_days):
        with pytest.raises(TypeError, match="'scop'"):
            method(scop="web")
