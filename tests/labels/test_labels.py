"""Where a run's labels come from, where they are shown, and the syntax of the filters."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support import record, run_id, span, span_id, write

import afterlog
from afterlog.cli.main import cli
from afterlog.model.conditions import Condition, parse_condition
from afterlog.model.errors import UsageError
from afterlog.model.records import UPDATE, Usage
from afterlog.model.times import from_datetime, parse_range


def labelled(**labels):
    return {"run_labels": labels}


def attributes(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def otlp(resource, root, child):
    times = {"traceId": run_id(1), "startTimeUnixNano": 10**18, "endTimeUnixNano": 10**18 + 10**9}
    spans = [
        times | {"spanId": span_id(1), "name": "ask", "attributes": attributes(root)},
        times | {"spanId": span_id(2), "parentSpanId": span_id(1), "attributes": attributes(child)},
    ]
    group = {"resource": {"attributes": attributes(resource)}, "scopeSpans": [{"spans": spans}]}
    return json.dumps({"resourceSpans": [group]}).encode()


@pytest.fixture
def relabelled(store_path):
    write(
        store_path,
        span(1, "job", 0, 9, data=labelled(a="1", b="1", gone="1") | {"user": "u1", "git": "abc"}),
        record(UPDATE, 3, span=1, data=labelled(b="3", user="u2")),
        record("labels", 2, id="e", data=labelled(b="2", c=5, gone="")),
        span(2, "query", 4, 5, parent=1, data={"session": "of a database", "session.id": "s1"}),
        record("score", 99, id="s", data={"name": "q", "value": 0.5}),
    )
    return {"a": "1", "b": "3", "c": "5", "commit": "abc", "session": "s1", "user": "u2"}


def test_the_latest_record_wins_and_then_what_is_automatic(store, relabelled):
    assert store.run().labels == relabelled


def test_runs_and_show_display_them(relabelled):
    listed, shown = (CliRunner().invoke(cli, [name]).output for name in ("runs", "show"))
    assert listed.splitlines()[1].endswith("a=1 b=3 c=5 user=u2  q=0.5")
    assert "labels: a=1 b=3 c=5 commit=abc session=s1 user=u2\nscores: q=0.5\n" in shown


def test_labels_come_from_otlp_attributes(store):
    resource = {"afterlog.label.env": "prod", "afterlog.label.v": "0", "vcs.ref.head.name": "main"}
    root = {"afterlog.label.v": "1", "enduser.id": "u1"}
    child = {"afterlog.label.tier": "gold", "gen_ai.conversation.id": "c7"}
    store.receive_otlp(otlp(resource, root, child), "json")
    automatic = {"branch": "main", "session": "c7", "user": "u1"}
    assert store.run().labels == {"env": "prod", "tier": "gold", "v": "1", **automatic}


@pytest.mark.parametrize("format", ["otlp", "ndjson"])
def test_an_export_keeps_labels_and_scores(store, relabelled, tmp_path, format):
    (tmp_path / "run.json").write_bytes(body := b"".join(store.export(format=format)))
    with afterlog.Store(tmp_path / "copy") as copy:
        copy.import_files(tmp_path / "run.json")
        assert (copy.run().labels, copy.run().scores) == (relabelled, {"q": 0.5})
    if format == "otlp":
        root = json.loads(body)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        for attribute in attributes({"afterlog.label.b": "3", "user.id": "u2"}):
            assert attribute in root["attributes"]


def test_a_run_that_changes_is_priced_and_labelled_again(store, store_path):
    def call(number):
        fields = {"kind": "model", "usage": Usage(400_000), "data": {"model": "gpt-4o"}}
        return span(number, "chat", 1, 2, parent=1, **fields)

    write(store_path, span(1, "job", 0, 9, data=labelled(v="1")), call(2))
    assert store.runs(where=["cost>1.5"]) == []
    write(store_path, call(3), record("labels", 10, data=labelled(v="2")))
    assert [run.cost_usd for run in store.runs(where=["cost>1.5", "v=2"])] == [2]
    assert store.runs(where=["v=1"]) == []


def test_cost_by_label_keeps_apart_the_calls_whose_prices_differ(store, store_path):
    """o3 became cheaper in June 2025, and DeepSeek was cheaper at night."""
    for number in range(1, 25):
        at, model = -number * (30 * 86_400 + 3600 * 5), ("o3", "deepseek-chat")[number % 2]
        data = {"model": model} | labelled(user="u1")
        write(store_path, span(1, "chat", at, at + 1, run=number, usage=Usage(10**5), data=data))
    costs = [run.cost_usd for run in store.runs()]
    assert len(set(costs)) >= 4
    assert store.cost("user").total.cost_usd == pytest.approx(sum(costs))


def test_a_running_run_is_as_long_as_it_has_lasted(store, store_path, monkeypatch):
    write(store_path, span(1, "ended", 0, 3600))
    with afterlog.span("running"):
        assert [run.name for run in store.runs(sort="duration")] == ["ended", "running"]
        later = from_datetime(datetime.now() + timedelta(hours=2))
        monkeypatch.setattr("afterlog.index.sqlite.figures.now", lambda: later)
        assert [run.name for run in store.runs(sort="duration", limit=1)] == ["running"]
        assert [run.name for run in store.runs(sort="cost", status="running")] == ["running"]


@given(st.text("a.é $", min_size=1), st.text("a1=<>! \n'%"))
def test_any_value_can_be_asked_for(key, value):
    if key.strip() not in ("", "cost"):
        assert parse_condition(f"{key} = {value}") == Condition(key.strip(), "=", value.strip())


@pytest.mark.parametrize("text", ["user", "=u1", "cost>cheap", "cost=", "q<", "q>nan", "a!b"])
def test_a_malformed_condition_is_refused(text):
    with pytest.raises(UsageError):
        parse_condition(text)


def test_a_month_stands_for_its_start_and_as_both_ends_for_all_of_it():
    def start(year, month):
        return from_datetime(datetime(year, month, 1, tzinfo=UTC))

    assert parse_range("2026-11", "2026/12", UTC) == (start(2026, 11), start(2026, 12))
    assert parse_range("2026-12", "2026-12", UTC) == (start(2026, 12), start(2027, 1))
    today = datetime.now(UTC)
    before = today.replace(day=1) - timedelta(days=1)
    last_month = start(before.year, before.month), start(today.year, today.month)
    assert parse_range("Last Month", "this-month", UTC) == last_month
    assert parse_range("last-month", "last-month", UTC) == last_month
    with pytest.raises(UsageError, match="2026-13"):
        parse_range("2026-13", None)
