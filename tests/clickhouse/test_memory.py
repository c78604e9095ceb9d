"""No command needs more memory in the client when the table is four times as large.

Every page and cache is made small, so that a few hundred runs are many pages.
"""

import gc
import os
import shlex
import shutil
import tracemalloc
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

import pytest
from support import record, run_id, span, write

import afterlog
from afterlog.analysis.report import sums
from afterlog.analysis.symptoms import not_converging
from afterlog.cli import options
from afterlog.index.base import RecordFilter
from afterlog.index.clickhouse import engine, prefetch, records, remote, schema
from afterlog.mcp import explain_tools, list_tools
from afterlog.model.records import UPDATE, Artifact, Finding, Process, Usage
from afterlog.operations import many_runs
from afterlog.operations.reading import cost, search
from afterlog.web.routes import ROUTES

WARM_UP, FEW, MANY, PAGE = 4, 64, 256, 16
BYTES_A_RUN = 350
"""Pages are not all equally full, which makes up to 260. Holding a run takes over 800."""
APART = 4**12 / 1e6
"""In seconds."""
FIRST = 0x1000
RUN, OTHER = run_id(FIRST), run_id(FIRST + 1)
EVERY = "--since 2026-01-01"
RULES = "[[check]]\nnever = 'lint'\n"


def a_run(number):
    """It fails, is left open by its writer, and has a call, an event and a command's findings."""
    at, run = number * APART, FIRST + number
    call = {"kind": "model", "data": {"model": "gpt-5-mini"}, "usage": Usage(number, 10)}
    lint = {"kind": "command", "findings": [Finding("long")], "writer": Process("ci", number + 1)}
    return [
        *span(1, "fix login", at, at + 3, run=run, status="error", error="gave up"),
        *span(2, "chat", at, at + 1, run=run, parent=1, **call),
        *span(3, "lint", at + 1, None, run=run, parent=1, **lint),
        record(UPDATE, at, run, 1, artifacts=[Artifact("brief.md", "text", "Be brief.")]),
        record("deploy", at + 2, run, 1),
    ]


@pytest.fixture(scope="module")
def teams():
    """A store for each size, which the first test opens inside its own home."""
    opened = {}
    yield opened
    for team in opened.values():
        team.close()


@pytest.fixture
def growth(teams, engine_folder, tmp_path, monkeypatch):
    """How many more bytes a job takes at its peak, for each further run in the table."""
    for owner, name, small in (
        (engine.Engine, "block_rows", PAGE),
        (prefetch, "_RECENT_VALUES", PAGE),
        (remote, "_RUNS_PER_PAGE", PAGE // 2),
        (many_runs, "_BATCH_SIZE", PAGE),
        (remote, "_MAX_SUMMARY_BYTES", 0),
        (remote, "_FIRST_MENTIONS", PAGE),
        (cost, "_NAMED_AT_ONCE", PAGE),
        (explain_tools, "_MAX_LISTED", PAGE),
        (not_converging, "_MAX_SPANS", PAGE),
        (search, "_CACHED_TRACES", 2),
        (remote, "_MENTIONS_AHEAD", PAGE),
        (sums, "_BATCH_SIZE", PAGE),
        (shutil, "COPY_BUFSIZE", 4096),
    ):
        monkeypatch.setattr(owner, name, small)
    for name, table in schema.TABLES.items():
        monkeypatch.setitem(schema.TABLES, name, table._replace(granule=PAGE))
    Path("afterlog.toml").write_text(RULES)
    for size in {WARM_UP, FEW, MANY}.difference(teams):
        write(folder := tmp_path / str(size), *map(a_run, range(size)))
        with afterlog.Store(folder) as local:
            local.push(url := f"chdb://{engine_folder}?database=memory{size}")
        teams[size] = team = afterlog.Store(url)
        with team.index.engine.client(), team.index.engine.client():
            pass  # connecting has a peak of its own, which would hide the job's

    def collecting(self, client=engine.Engine.client):
        """Python keeps thousands of dead tuples until it collects, which would pass for growth."""
        if tracemalloc.is_tracing():
            gc.collect()
        return client(self)

    monkeypatch.setattr(engine.Engine, "client", collecting)

    def peak(job, size):
        monkeypatch.setattr(options, "open_store", lambda: teams[size])
        teams[size].index._summaries.clear()
        if size != WARM_UP:
            gc.freeze()  # which makes each collection quick
            gc.collect()
            tracemalloc.start()
        try:
            with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
                job(teams[size])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.unfreeze()

    def measure(job):
        _, few, many = (peak(job, size) for size in (WARM_UP, FEW, MANY))
        return (many - few) / (MANY - FEW)

    return measure


def test_a_job_that_holds_every_run_is_caught(growth):
    assert growth(lambda team: team.runs()) > 2 * BYTES_A_RUN


@pytest.mark.parametrize(
    "line",
    [
        "runs",
        "runs --json",
        f"show {RUN}",
        "events --json",
        f"artifact {RUN} brief.md",
        "search brief",
        "search brief --json",
        "sql 'SELECT * FROM spans' --limit 5",
        "sql 'SELECT * FROM spans' --json",
        "sql 'SELECT * FROM spans' --csv",
        f"report {EVERY} --limit 5",
        "cost",
        "cost --by run",
        "cost --by run --json",
        f"why {EVERY} --json",
        f"check {EVERY}",
        f"diff {RUN} {OTHER}",
        f"export {RUN}",
    ],
)
def test_a_command(growth, line):
    name, *words = shlex.split(line)
    command = import_module(f"afterlog.cli.commands.{name}").command

    def job(team):
        try:
            command.main(words, standalone_mode=False)
        except SystemExit as end:
            assert (name, end.code) == ("check", 1)

    assert growth(job) < BYTES_A_RUN


@pytest.mark.parametrize(
    ("route", "given"),
    [
        ("/api/about", {}),
        ("/api/traces", {}),
        ("/api/traces/{run}/waterfall", {"run": RUN}),
        ("/api/events", {}),
        ("/api/search", {"text": "brief", "limit": 5}),
        ("/api/cost", {"by": "run", "limit": 5}),
        ("/api/report/days", {}),
    ],
)
def test_a_route(growth, route, given):
    assert growth(lambda team: ROUTES[route].answer(team, **given)) < BYTES_A_RUN


@pytest.mark.parametrize(
    "tool",
    [
        list_tools.ListRuns(),
        list_tools.Sql(query="SELECT * FROM spans"),
        explain_tools.Cost(by="run"),
        explain_tools.Why(since="2026-01-01"),
        explain_tools.Check(since="2026-01-01"),
    ],
    ids=lambda tool: type(tool).__name__,
)
def test_an_mcp_tool(growth, tool):
    assert growth(tool.reply) < BYTES_A_RUN


def test_following_from_the_first_record(growth, monkeypatch):
    monkeypatch.setattr(records, "_LATE_US", 0)  # or it would remember what was only just pushed

    def follow(team):
        assert any(not step for step in team.index.follow(RecordFilter(), None))

    assert growth(follow) < BYTES_A_RUN


def test_a_push(growth, tmp_path):
    def push(team):
        write(folder := Path(mkdtemp(dir=tmp_path)), a_run(0))
        with afterlog.Store(folder) as local:
            assert local.push(team.location).runs == 1

    assert growth(push) < BYTES_A_RUN
