import json
import subprocess
import time

import pytest
from support import outline, python, stored_lines

import afterlog
from afterlog.model.records import Finding, Usage
from afterlog.storage import clock


def test_the_whole_api_reads_back(store):
    with afterlog.span("fix login bug", kind="agent"):
        with afterlog.span("edit-file", kind="tool", path="src/cli.py") as tool:
            tool.set(lines=12)
        afterlog.event("guard.decision", guard="file-churn", action="blocked")
        with afterlog.wait("render slot"):
            time.sleep(0.01)
        for findings in (["a", {"rule": "b", "message": "why"}], []):
            with afterlog.attempt("definition", limit=3) as attempt:
                attempt.artifact("brief.md", f"brief {len(findings)}")
                with afterlog.span("chat", kind="model", model="gpt-5-mini"):
                    afterlog.current().usage(input=120, output=40, cache_read=1000)
                attempt.findings(findings)
    trace = store.trace()
    _, tool, wait, first, call, second, _ = trace.spans
    assert outline(trace)[:5] == [
        (0, "agent", "fix login bug", "ok"),
        (1, "tool", "edit-file", "ok"),
        (1, "wait", "render slot", "ok"),
        (1, "attempt", "definition", "ok"),
        (2, "model", "chat", "ok"),
    ]
    assert tool.data == {"path": "src/cli.py", "lines": 12}
    assert wait.duration_ms >= 10
    assert (first.attempt, first.findings) == (1, [Finding("a"), Finding("b", "why")])
    assert (second.attempt, second.findings) == (2, [])
    assert call.usage == Usage(input=120, output=40, cache_read=1000)
    assert [(e.type, e.span) for e in trace.events] == [("guard.decision", trace.root.id)]
    assert [store.artifact(None, "brief.md", attempt=n) for n in (1, 2)] == ["brief 2", "brief 0"]
    run = trace.run
    assert (run.scope, run.model, run.tokens.total, run.tool_calls) == (
        "project",
        "gpt-5-mini",
        2320,
        1,
    )
    assert run.duration_ms == pytest.approx(trace.root.duration_ms, abs=0.01)


def test_the_start_is_on_disk_before_the_work_begins(store_path):
    with afterlog.span("step"):
        assert [json.loads(line)["type"] for line in stored_lines(store_path)] == ["span.start"]


def test_an_exception_passes_through_and_is_recorded_without_locals(store):
    error = ValueError("no match")

    def work():
        hidden = "local" + "-value"
        raise error from KeyError(len(hidden))

    with pytest.raises(ValueError) as raised, afterlog.span("step"):
        work()
    root = store.trace(content=True).root
    assert raised.value is error
    assert (root.status, root.error) == ("error", "ValueError: no match")
    assert "in work" in root.data["traceback"] and "KeyError" in root.data["traceback"]
    assert "local-value" not in root.data["traceback"]


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyboardInterrupt(), "cancelled"), (SystemExit(0), "ok"), (SystemExit(3), "error")],
)
def test_an_interruption_or_a_clean_exit_is_no_failure(store, error, status):
    with pytest.raises(type(error)), afterlog.span("step"):
        raise error
    assert store.run().status == status


def test_a_span_can_fail_without_raising_and_ends_once(store, store_path):
    with afterlog.span("step") as span:
        span.fail("no match")
        span.end()
    assert (store.run().status, store.run().error) == ("error", "no match")
    assert len(stored_lines(store_path)) == 2


def test_a_clock_that_steps_back_changes_no_order_or_duration(store, monkeypatch):
    with afterlog.span("run", state="first") as run:
        real = time.time_ns
        monkeypatch.setattr(clock, "time_ns", lambda: real() - 3600 * 10**9)
        afterlog.span("child").end()
        run.set(state="second")
    trace = store.trace()
    assert trace.root.data == {"state": "second"}
    assert trace.spans[1].start_us >= trace.root.start_us and trace.run.duration_ms < 60_000


def test_traced_keeps_a_functions_behaviour(store):
    class Index:
        @afterlog.traced(kind="tool")
        def search(self, query, *more, limit=5):
            """Find things."""
            return [query, *more]

    assert Index().search("a", "b", limit=1) == ["a", "b"]
    assert Index.search.__doc__ == "Find things."
    with pytest.raises(TypeError, match="query"):
        Index().search()
    failed, passed = (store.trace(run.id).root for run in store.runs())
    assert (passed.name, passed.kind, failed.status) == ("search", "tool", "error")
    assert passed.data == {"input": {"query": "a", "args": ["b"], "limit": 1}, "output": ["a", "b"]}


def test_a_recorder_chooses_the_store_and_the_module_follows_it(store, tmp_path):
    other = afterlog.Recorder(tmp_path / "other", scope="tenant")
    with afterlog.span("outer"), other.span("request"), afterlog.span("helper"):
        afterlog.OFF.span("discarded").end()
    assert outline(store.trace()) == [(0, "step", "outer", "ok")]
    trace = afterlog.Store(tmp_path / "other").trace()
    assert (trace.run.scope, [span.name for span in trace.spans]) == (
        "tenant",
        ["request", "helper"],
    )


def test_switched_off_it_writes_nothing(store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG", "0")
    for recorder in (afterlog, afterlog.OFF, afterlog.Recorder(store_path)):
        with recorder.attempt("step") as span:
            span.set(a=1)
            span.artifact("a", "b")
            recorder.event("thing")
            assert list(recorder.traced(lambda: (yield 1))()) == [1]
    assert not store_path.exists()


def test_the_environment_names_the_run_the_agent_and_the_stage(store, monkeypatch):
    for name, value in {"RUN": "nightly 7", "AGENT": "ada", "STAGE": "dev", "SCOPE": "s"}.items():
        monkeypatch.setenv(f"AFTERLOG_{name}", value)
    for name in ("one", "two"):
        subprocess.run(
            python(f"with afterlog.span({name!r}): afterlog.span('in').end()"), check=True
        )
    (run,) = store.runs(agent="ada", scope="s")
    assert (run.name, run.status, run.spans) == ("nightly 7", "ok", 4)
    assert {(span.agent, span.stage) for span in store.trace().spans[1:]} == {("ada", "dev")}


def test_recording_loads_no_reader_and_leaves_the_hosts_state_alone():
    probe = """
        import random, signal, sys, threading
        random.seed(1); state = random.getstate()
        handlers = [signal.getsignal(n) for n in signal.valid_signals()]
        with afterlog.span("step"): afterlog.event("thing")
        assert random.getstate() == state and threading.active_count() == 1
        assert handlers == [signal.getsignal(n) for n in signal.valid_signals()]
        print(*sys.modules, file=sys.stderr)"""
    done = subprocess.run(python(probe), capture_output=True, text=True, check=True)
    heavy = {"click", "rich", "sqlite3", "pydantic", "genai_prices", "asyncio", "afterlog.index"}
    assert (done.stdout, heavy & set(done.stderr.split())) == ("", set())


def test_each_run_goes_where_the_variables_then_say(store, monkeypatch):
    for name, value in (("_SCOPE", "one"), ("_SCOPE", "two"), ("", "0"), ("", "1")):
        monkeypatch.setenv(f"AFTERLOG{name}", value)
        afterlog.span(value).end()
    runs = [(run.name, run.scope) for run in store.runs()]
    assert runs == [("1", "two"), ("two", "two"), ("one", "one")]
