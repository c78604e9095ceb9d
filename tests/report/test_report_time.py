import json
import os
import random
from fractions import Fraction
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import T0, run_id, span, span_id, write

from afterlog.analysis.report.path import critical_path
from afterlog.analysis.timing import Timing
from afterlog.importing.hooks.receive import receive
from afterlog.model.rows import Span
from afterlog.model.totals import run_totals
from afterlog.model.trace import Trace
from afterlog.model.tree import build_tree

KINDS = ("agent", "step", "model", "tool", "command", "wait", "attempt")


def seconds(report):
    return [us / 1e6 for us in report.time.parts]


def trace_of(spans):
    ordered = build_tree(run_id(1), spans, [])
    return Trace(run_totals(ordered, [], "test")[0], ordered, [])


@st.composite
def trees(draw):
    """Any parents (missing ones and loops too), any overlap, open spans, and zero lengths."""
    size, scale = draw(st.integers(1, 12)), draw(st.sampled_from((1, 7, 1_000_003)))
    spans = []
    for number in range(1, size + 1):
        start, length = draw(st.integers(0, 20)), draw(st.integers(0, 20))
        parent = draw(st.integers(0, number - 1) | st.integers(0, size + 1))
        one = Span(run_id(1), span_id(number), start * scale, (start + length) * scale)
        one.parent = span_id(parent) if parent else None
        one.kind = draw(st.sampled_from(KINDS))
        one.status = draw(st.sampled_from(("ok", "error", "unfinished")))
        spans.append(one)
    return trace_of(spans)


@st.composite
def tidy_trees(draw):
    """Each span lies inside its parent, and after its siblings."""
    clock, spans = 0, [Span(run_id(1), span_id(1), 0, 0, status="ok")]
    opened = spans[:]
    for step, kind in draw(st.lists(st.tuples(st.integers(0, 3), st.sampled_from((*KINDS, None))))):
        clock += step
        for one in opened:
            one.end_us = clock
        if kind:
            place = (run_id(1), span_id(len(spans) + 1), clock, clock, opened[-1].id)
            spans.append(Span(*place, kind, status="ok"))
            opened.append(spans[-1])
        elif len(opened) > 1:
            opened.pop()
    return trace_of(spans)


@settings(max_examples=200)
@given(trees() | tidy_trees())
def test_the_split_and_the_critical_path_each_sum_to_the_wall_time(trace):
    wall = trace.run.end_us - trace.run.start_us
    parts = Timing(trace).split().parts
    assert sum(parts) == wall
    assert min(parts) >= 0
    path = critical_path(trace)
    assert sum(us for _, us in path) == wall
    assert all(us > 0 for _, us in path)
    assert len({one.id for one, _ in path}) == len(path)


@settings(max_examples=200)
@given(trees() | tidy_trees())
def test_each_spans_time_agrees_with_looking_at_every_instant(trace):
    own = dict.fromkeys(trace.by_id, 0)
    share = dict.fromkeys(trace.by_id, Fraction(0))
    edges = sorted({edge for one in trace.spans for edge in (one.start_us, one.end_us)})
    for start, end in pairwise(edges):
        opened = [one for one in trace.spans if one.start_us <= start < one.end_us]
        above = {up.id for one in opened for up in trace.ancestors(one)}
        deepest = [one.id for one in opened if one.id not in above]
        for one in deepest:
            own[one] += end - start
            share[one] += Fraction(end - start, len(deepest))
    timing = Timing(trace)
    assert timing.own == list(own.values())
    assert timing.share == pytest.approx([float(us) for us in share.values()], abs=1e-3)


def test_a_run_deeper_than_the_stack_is_timed():
    spans = [Span(run_id(1), span_id(n), n, 10_000 - n, span_id(n - 1)) for n in range(1, 3001)]
    spans[0].parent = None
    for one in spans:
        one.status = "ok"
    trace = trace_of(spans)
    assert Timing(trace).own == [2] * 2999 + [4000]
    assert len(critical_path(trace)) == 3000


def test_thousands_of_overlapping_spans_leave_their_parent_only_the_gaps():
    starts = random.Random(1).choices(range(20_000), k=5000)
    spans = [Span(run_id(1), span_id(1), 0, 30_000, status="ok")]
    for n, start in enumerate(starts, 2):
        # A child may start anywhere, so neighbours in the tree are far apart in time.
        parent = span_id(1 if n < 50 else n % 48 + 2)
        spans.append(Span(run_id(1), span_id(n), start, start + 5, parent, "tool", status="ok"))
    busy = len({start + tick for start in starts for tick in range(5)})
    timing = Timing(trace_of(spans))
    assert (timing.own[0], timing.split().tool_us) == (30_000 - busy, busy)


def test_parallel_spans_share_their_time_but_each_keeps_its_own(store, store_path):
    write(
        store_path,
        span(1, "job", 0, 20, kind="agent"),
        span(2, "chat", 0, 4, parent=1, kind="model", data={"model": "m1"}),
        span(3, "build", 4, 16, parent=1, kind="command"),
        span(4, "slot", 4, 6, parent=3, kind="wait"),
        span(5, "fetch", 6, 12, parent=1, kind="tool"),
    )
    report = store.report()
    assert seconds(report) == [4, 10, 2, 4]
    slowest = [(step.name, step.duration_us / 1e6) for step in report.slowest]
    assert slowest == [("build", 10), ("fetch", 6), ("job", 4), ("m1", 4), ("slot", 2)]
    assert [step.name for step in report.critical_path] == ["job", "m1", "build", "slot"]
    build = report.verbs[0]
    assert (build.name, build.total_us, build.wait_us) == ("build", 12e6, 2e6)


def test_the_critical_path_leads_back_into_work_that_overlaps(store, store_path):
    write(
        store_path,
        span(1, "job", 0, 12),
        span(2, "first", 0, 10, parent=1),
        span(3, "second", 5, 12, parent=1),
    )
    path = [(step.name, step.duration_us) for step in store.report().critical_path]
    assert path == [("first", 5e6), ("second", 7e6)]


def test_steps_inside_a_model_call_are_model_time(store, store_path):
    write(
        store_path,
        span(1, "chat", 0, 10, kind="model"),
        span(2, "POST", 0, 4, parent=1),
        span(3, "connect", 1, 2, parent=2),
        span(4, "helper", 5, 8, parent=1, kind="agent"),
        span(5, "plan", 6, 7, parent=4),
    )
    assert store.report().time.parts == (7e6, 0, 0, 3e6)


@pytest.mark.parametrize("recorded", [True, False])
def test_back_off_between_attempts_is_waiting(store, store_path, recorded):
    busy = {"parent": 1, "kind": "attempt", "status": "error", "error": "HTTP 429"}
    write(
        store_path,
        span(1, "chat", 0, 12, kind="model"),
        span(2, "request", 0, 1, **busy),
        span(3, "back-off", 1, 3, parent=1, kind="wait") if recorded else [],
        span(4, "request", 3, 4, **busy),
        span(5, "request", 8, 11, parent=1, kind="attempt"),
    )
    report = store.report()
    assert seconds(report) == [6, 0, 6, 0]
    assert [one.status for one in report.series[0].attempts] == ["error", "error", "ok"]
    assert [(one.cause, one.verbs) for one in report.failures] == [("rate limit", {"chat": 2})]
    assert report.failed_us == 2e6


def test_hooks_30_s_apart_around_a_tool_of_50_ms_are_mostly_waiting(store):
    call = {"session_id": "s1", "cwd": os.getcwd(), "tool_name": "Bash", "tool_use_id": "t1"}
    for event, at, more in (("PreToolUse", 0, {}), ("PostToolUse", 30, {"duration_ms": 50})):
        payload = call | {"hook_event_name": event, "tool_input": {"command": "ls"}} | more
        receive(json.dumps(payload).encode(), None, T0 + at * 1_000_000)
    assert seconds(store.report()) == [0, 0.05, 29.95, 0]


def test_tables_give_the_median_and_p95_by_verb_and_stage(store, store_path):
    for n in range(1, 21):
        fields = {"data": {"stage": "draft" if n <= 5 else "ship"}, "kind": "command"}
        status = "error" if n == 3 else "ok"
        write(store_path, span(1, "dev", n * 100, n * 101, run=n + 16, status=status, **fields))
    report = store.report_scope("test")
    (dev,) = report.verbs
    assert (dev.calls, dev.total_us, dev.median_us, dev.p95_us) == (20, 210e6, 10.5e6, 19e6)
    stages = [(row.name, row.calls, row.total_us, row.failures) for row in report.stages]
    assert stages == [("ship", 15, 195e6, 0), ("draft", 5, 15e6, 1)]
    assert report.time.wall_us == sum(run.wall_ms for run in store.runs()) * 1000


def test_lost_time_is_failed_calls_and_exact_repeats(store, store_path):
    def read(number, output, **fields):
        data = {"input": {"path": "a"}, "output": output}
        return span(number, "read", number, number + 1, parent=1, kind="tool", data=data, **fields)

    write(
        store_path,
        span(1, "job", 0, 10, status="error", error="gone"),
        *(read(2, "old"), read(3, "old"), read(4, "old"), read(5, "new")),
        read(9, None, status="error", error="gone"),
    )
    report = store.report()
    assert (report.failed_us, report.repeated_us) == (1e6, 2e6)
    assert report.as_json()["lost_share"] == 0.3


@pytest.mark.parametrize("beside", [[], span(6, "log", 0, 1, parent=1)])
def test_back_off_is_waiting_whether_or_not_other_spans_overlap(store, store_path, beside):
    tries = [span(n, "try", at, at + 1, parent=2, kind="attempt") for n, at in ((3, 2), (4, 6))]
    call = span(2, "chat", 0, 9, parent=1, kind="model")
    write(store_path, span(1, "job", 0, 9), call, *tries, beside)
    assert store.report().time.wait_us == 3e6


def test_days_between_two_turns_do_not_hide_the_work(cli, store, store_path):
    days, imported = 3 * 86_400, {"origin": "import", "parent": 1}
    write(
        store_path,
        span(1, "session", 0, None, kind="agent", origin="import", data={"agent": "coder"}),
        span(2, "turn", 0, 6, **imported),
        span(3, "chat", 0, 6, parent=2, kind="model"),
        span(4, "next prompt", 6, days + 6, kind="wait", **imported),
        span(5, "turn", days + 6, days + 10, **imported),
        span(6, "Bash", days + 6, days + 10, parent=5, kind="tool", status="error"),
    )
    for report in (store.report(), store.report_scope()):
        assert (seconds(report), report.idle_us) == ([6, 4, days, 0], days * 1e6)
        assert report.as_json()["lost_share"] == 0.4
        assert report.agents[0].total_us == 10e6
        for rows in (report.verbs, report.slowest, report.critical_path):
            assert [row.name for row in rows] == ["chat", "Bash"]
    text = " ".join(cli("report").stdout.split())
    assert "model 6.0s 60%" in text
    assert "idle 3d00h" in text
    assert "10.0s 60% 40% 0% 40%" in " ".join(
        cli("report", "--scopes", "--since=99y").stdout.split()
    )


def test_a_real_session(cli, corpus):
    cli("import", corpus / "claude-code" / "long-2.1.92")
    (report,) = cli.json("report")
    time = [report["time_ms"][use] / 1000 for use in ("model", "tool", "wait")]
    assert time == pytest.approx([571, 366, 108], abs=3)
    assert report["slowest"][0]["duration_ms"] == pytest.approx(262_000, abs=1000)
    assert sum(row["count"] for row in report["failures"]) == 3  # one is a truncated reply
    reasons = {verb: row["example"] for row in report["failures"] for verb in row["verbs"]}
    assert reasons["Read"].startswith("EISDIR")
    assert "has not been read" in reasons["Edit"]


def test_spans_whose_root_never_came_are_reported_as_unfinished(store, store_path):
    write(
        store_path,
        span(2, "chat", 0, 2, parent=1, kind="model"),
        span(3, "search", 3, 4, parent=1, kind="tool"),
    )
    report = store.report()
    assert (report.status, seconds(report)) == ("unfinished", [2, 1, 0, 1])
    assert [step.name for step in report.slowest] == ["chat", "search"]
