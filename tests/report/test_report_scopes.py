from datetime import timedelta, timezone

import pytest
from report.crowds import crowd
from support import T0, run_id, span, write

import afterlog
from afterlog.model.records import Finding
from afterlog.model.times import SECOND, now

DAY = 86_400


def session(store_path):
    """Two tool calls side by side. The first runs a command, which waits and then fails."""
    failed = {"status": "error", "parent": 1, "kind": "tool"}
    data = {"command": "make dev", "session_run": run_id(1)}
    write(
        store_path,
        span(1, "session", 0, 20, kind="agent", data={"agent": "coder"}),
        span(2, "Bash", 4, 16, data={"command": "cd x; make dev"}, error="Exit code 2", **failed),
        span(3, "Bash", 4.5, 16, data={"command": "sleep 9"}, parent=1, kind="tool"),
        span(1, "dev", 5, 15, run=2, kind="command", data=data, status="error", error="timed out"),
        span(2, "slot", 5, 9, run=2, parent=1, kind="wait"),
    )


def test_a_command_that_a_session_ran_counts_once(store, store_path):
    session(store_path)
    for report in (store.report_scope("test"), store.report(run_id(1))):
        assert (report.runs, report.nested_runs) == (2, 1)
        assert report.time.parts == (0, 10e6, 2e6, 8e6)
        assert [(row.cause, row.run) for row in report.failures] == [("timeout", run_id(2))]
        assert all(row.tagged for row in report.verbs)
    assert store.report(run_id(2)).time.wall_us == 10e6


def test_a_command_stands_alone_if_its_session_is_elsewhere_or_over(store, store_path):
    session(store_path)
    data = {"session_run": run_id(1)}
    write(store_path, span(1, "late", 100, 103, run=3, data=data))
    write(store_path, span(1, "away", 1, 2, run=4, data=data), scope="other")
    assert store.report_scope("test").time.wall_us == 23e6
    assert store.report_scope("other").time.wall_us == 1e6
    rows = {row.scope: row.time.wall_us for row in store.report_scopes(since=None)}
    assert rows == {"test": 23e6, "other": 1e6}


def test_runs_that_name_each_other_as_their_session_are_still_counted(store, store_path):
    for run, other in ((1, 2), (2, 1), (3, 3)):
        write(store_path, span(1, "job", 0, 5, run=run, data={"session_run": run_id(other)}))
    assert store.report_scope("test").runs == 3
    assert store.report(run_id(2)).run == run_id(2)


def test_untagged_calls_are_apart_and_agent_filters(cli, store, store_path):
    write(
        store_path,
        span(1, "job", 0, 10),
        span(2, "dev", 0, 3, parent=1, kind="command", data={"agent": "coder"}),
        span(3, "dev", 3, 4, parent=1, kind="command", status="error", error="oops"),
        span(1, "dev", 20, 22, run=2, kind="command"),
    )
    report = store.report_scope("test")
    assert {row.tagged: row.calls for row in report.verbs} == {True: 1, False: 2}
    assert [(row.name, row.total_us) for row in report.agents] == [("coder", 3e6), (None, 9e6)]
    assert "With no agent tag" in cli("report", "--scope", "test").stdout
    mine = store.report_scope("test", agent="coder")
    assert (mine.runs, mine.time.parts, mine.failures) == (1, (0, 3e6, 0, 0), [])
    assert "Its agents: coder" in cli("report", run_id(1), "--agent", "x", code=1).stderr


def test_scopes_covers_thirty_days_unless_told(cli, store_path):
    today = (now() - T0) / SECOND
    write(store_path, span(1, "new", today - DAY, today - DAY + 2), scope="new")
    write(store_path, span(1, "old", today - 40 * DAY, today - 39 * DAY, run=2), scope="old")
    assert [(r["scope"], r["wall_ms"]) for r in cli.json("report", "--scopes")] == [("new", 2000)]
    assert len(cli.json("report", "--scopes", "--since", "50d")) == 2
    assert cli.json("report", "--since", "2d")[0]["runs"] == 1


def test_days_follow_the_time_zone(store, store_path):
    write(store_path, span(1, "a", 0, 1, kind="model"))
    write(store_path, span(1, "b", 11 * 3600, 11 * 3600 + 2, run=2, status="error", error="killed"))
    assert [row.runs for row in store.report_days()] == [2]
    days = store.report_days(tz=timezone(timedelta(hours=2)))
    assert [(row.day, row.time.parts, row.causes) for row in days] == [
        ("2026-12-01", (1e6, 0, 0, 0), {}),
        ("2026-12-02", (0, 0, 0, 2e6), {"killed": 1}),
    ]


def test_a_resumed_session_has_each_days_work_on_its_day(store, store_path):
    late = 40 * DAY + 12 * 3600  # a midnight
    failed = {"parent": 1, "kind": "tool", "status": "error"}
    write(
        store_path,
        span(1, "session", 0, late + 30, kind="agent"),
        span(2, "Bash", 0, 10, error="killed", **failed),
        span(3, "next prompt", 10, late - 20, parent=1, kind="wait"),
        span(4, "chat", late - 20, late + 10, parent=1, kind="model"),
        span(5, "Bash", late, late + 30, error="timed out", **failed),
    )

    def days(**filters):
        return [
            (row.day, row.runs, row.time.model_us, row.time.tool_us, row.lost_us, row.causes)
            for row in store.report_days(**filters)
        ]

    first = ("2026-12-01", 1, 0, 10e6, 10e6, {"killed": 1})
    resumed = ("2027-01-10", 1, 20e6, 0, 0, {})
    past_midnight = ("2027-01-11", 1, 5e6, 25e6, 25e6, {"timeout": 1})
    assert days() == [first, resumed, past_midnight]
    assert days(since="2027-01-04") == [resumed, past_midnight]
    assert days(until="2027-01-10T23:59:45") == [first, ("2027-01-10", 1, 5e6, 0, 0, {})]
    assert days(since="2026-12-02", until="2027-01-10") == []


def test_a_run_that_ends_in_the_year_9000_is_not_cut_into_millions_of_days(store, store_path):
    write(store_path, span(1, "wrong clock", 0, 7000 * 365 * DAY))
    assert len(store.report_days()) < 10_000


@pytest.mark.parametrize("agent", [None, "coder"])
def test_the_days_add_up_to_the_report_wherever_midnight_falls(store, store_path, agent):
    crowd(store_path, range(60))
    whole = store.report_scope(agent=agent)
    for seconds in range(1, 600, 53):
        days = store.report_days(tz=timezone(timedelta(hours=12, seconds=-seconds)), agent=agent)
        assert len(days) == 2
        parts = [sum(part) for part in zip(*(day.time.parts for day in days), strict=True)]
        assert parts == pytest.approx(whole.time.parts, abs=100)
        lost = sum(day.lost_us for day in days)
        assert lost == pytest.approx(whole.failed_us + whole.repeated_us, abs=100)
        assert sum(day.failures for day in days) == sum(cause.count for cause in whole.failures)


def test_kept_answers_follow_the_files_and_match_a_new_index(store, store_path):
    def job(n):
        fields = {"kind": "command", "findings": [Finding("ab"[n % 2])], "error": f"oops {n}"}
        return span(1, "dev", n * 10, n * 10 + n % 7, run=n + 4096, status="error", **fields)

    write(store_path, *map(job, range(900)))
    assert store.report_scope("test").runs == 900
    write(store_path, job(900), span(2, "slot", 50, 51, run=4101, parent=1, kind="wait"))
    kept = store.report_scope("test")
    assert (kept.runs, kept.time.wait_us, kept.failures[0].count) == (901, 1e6, 901)
    store.index.rebuild()
    assert store.report_scope("test") == kept


def test_a_running_run_goes_on_growing(store):
    with afterlog.span("job"), afterlog.wait("slot"):
        first, second = store.report_scope(), store.report_scope()
    assert 0 < first.time.wait_us < second.time.wait_us


def test_json_has_the_fixed_keys(cli, store_path):
    session(store_path)
    write(store_path, span(9, "lint", 1, 2, parent=1, findings=[Finding("a")]))
    (report,) = cli.json("report", run_id(1))
    assert report["wall_ms"] == 20_000
    assert report["time_ms"] == {"model": 0, "tool": 10_000, "wait": 2000, "other": 8000}
    assert report["slowest"][0].keys() >= {"span", "name", "duration_ms"}
    assert report["failures"][0].keys() >= {"cause", "count"}
    assert report["rules"][0].keys() >= {"rule", "fired", "fixed", "still", "returned"}


@pytest.mark.parametrize("form", [[], ["--since", "99y"], ["--scopes", "--since=99y"], ["--rules"]])
def test_users_text_stays_text(cli, store_path, form):
    text = "\x1b[2J[bold]'"
    fields = {"findings": [Finding(text)], "data": {"stage": text}, "error": text}
    write(store_path, span(1, text, 0, 0, status="error", **fields), scope=text)
    shown = cli("report", *form).stdout
    assert "\x1b" not in shown
    assert "\\x1b[2J[bold]'" in shown


@pytest.mark.parametrize(
    ("form", "code"), [([], 1), (["--scope", "x"], 0), (["--scopes"], 0), (["--rules"], 0)]
)
def test_an_empty_result_names_the_store(cli, store_path, form, code):
    done = cli("report", *form, code=code)
    assert (done.stdout, str(store_path) in done.stderr) == ("", True)


@pytest.mark.parametrize("form", [["ab", "--scope", "x"], ["--scopes", "--rules"]])
def test_forms_that_conflict_are_refused(cli, form):
    assert "afterlog report --help" in cli("report", *form, code=2).stderr
