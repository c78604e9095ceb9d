import json
import re
import sqlite3
from contextlib import closing

import pytest
from support import T0

import afterlog
from afterlog.formats.transcript.ids import session_run
from afterlog.model.times import format_timestamp


def at(seconds):
    return format_timestamp(T0 + round(seconds * 1e6))[:23] + "Z"


TASK = [
    (0, "task.state_updated", {"from_state": None, "to_state": "accepted"}),
    (0, "rpc.task.queued", {"queue_position": 1, "running_task_id": "task_0"}),
    (2, "rpc.task.dequeued", {}),
    (2, "lifecycle.start", {"model": "gpt-5-mini", "mode": "work"}),
    (3, "lifecycle.generate.start", {"model": "gpt-5-mini"}),
    (5, "lifecycle.model_usage", {"inputTokens": 1105, "outputTokens": 9, "cacheReadTokens": 1100}),
    (5, "lifecycle.tool.call", {"tool": "shell-run", "command": 'make A=1 "b c"'}),
    (5, "lifecycle.tool.call", {"tool": "file-edit", "path": "src/é.py"}),
    (8, "lifecycle.tool.error", {"tool": "shell-run", "error": "timed out limit=3"}),
    (8, "lifecycle.tool.result", {"tool": "shell-run", "duration_ms": 3000, "is_error": False}),
    (8, "lifecycle.guard", {"guard": "file-churn", "tool": "file-edit", "action": "blocked"}),
    (9, "lifecycle.generate.done", {"model": "gpt-5-mini", "text_chars": 41}),
    (9, "lifecycle.eval.decision", {"evaluator": "lint", "action": "regenerate"}),
    (10, "lifecycle.generate.start", {"model": "gpt-5-mini"}),
    (10, "lifecycle.tool.call", {"tool": "file-read", "path": "a.py"}),
    (10.5, "lifecycle.tool.result", {"tool": "file-read", "duration_ms": 500, "is_error": False}),
    (11, "lifecycle.generate.done", {"model": "gpt-5-mini"}),
    (11, "lifecycle.eval.decision", {"evaluator": "lint", "action": "done"}),
    (11, "lifecycle.something.new", {"novel": "kept"}),
    (12, "lifecycle.summary", {"model_calls": 1, "has_error": False}),
]


def acolyte(form, events=TASK):
    """The lines of a task in one of Acolyte's text forms."""
    for number, (seconds, event, own) in enumerate(events):
        ids = {"task_id": "task_1", "event": event}
        logged = ids | {"session_id": "sess_1", "sequence": number, "event_ts": at(seconds)} | own
        shown = {"timestamp": at(seconds)} | ids
        shown |= {
            k: v if type(v) is str else json.dumps(v).replace("null", "") for k, v in own.items()
        }
        if form == "json":
            yield json.dumps(
                {"ts": at(seconds + 0.004), "level": "info", "msg": "agent debug"} | logged
            )
        elif form == "logfmt":
            texts = ((key, json.dumps(value)) for key, value in logged.items())
            pairs = (key + "=" + re.sub(r'^"([\w.:/-]+)"$', r"\1", text) for key, text in texts)
            yield f'{at(seconds + 0.004)} level=info msg="agent debug" {" ".join(pairs)}'
        elif form == "cli":
            yield " ".join(f"{key}={value}" for key, value in shown.items())
        else:
            yield f"\x1b[2m{json.dumps(shown)}\x1b[22m"


def add_rows(db, events):
    db.execute("PRAGMA journal_mode = WAL")
    db.execute(
        """CREATE TABLE IF NOT EXISTS trace_events (id INTEGER PRIMARY KEY AUTOINCREMENT,
           timestamp, task_id, request_id, session_id, event, sequence, fields_json)"""
    )
    rows = [(at(seconds), event, json.dumps(own)) for seconds, event, own in events]
    db.executemany("INSERT INTO trace_events VALUES (NULL,?,'task_1','err_1',NULL,?,1,?)", rows)
    db.commit()


def vawe_line(seconds, cmd, **fields):
    common = {"film": "intro", "session": "s-1", "agent": "builder", "git": "abc1234"}
    return json.dumps({"at": at(seconds), "cmd": cmd} | common | fields)


def vawe_verb(start, end, verb="dev", **fields):
    timing = {"start": at(start), "durationS": end - start}
    return vawe_line(end, "verb", verb=verb, args=["a b"], **timing, **{"exitCode": 0} | fields)


def fired(*rules):
    return [{"id": rule, "value": 3, "t": 1.5} for rule in rules]


VAWE = [
    vawe_line(39, "dev", wallS=38.2, captureS=21.7, slotS=12.5, rules_fired=fired("a", "b")),
    vawe_verb(0, 40, slotWaitS=12.5, stage="motion"),
    vawe_line(45, "read", image="out/sheet.png"),
    vawe_line(59, "dev", failed=True, reason="browser lost", wallS=8),
    vawe_verb(50, 60, exitCode=3, error="exit 3: browser lost"),
    vawe_line(79, "dev", wallS=9, rules_fired=fired("b")),
    vawe_verb(70, 80),
    vawe_line(85, "approve", verdict="reject", step="draft", note="too dark"),
    vawe_verb(84, 86, "approve"),
    vawe_line(200, "ship", verdict="PASS", renderS=100),
]


def kyro_line(seconds, type, **fields):
    return json.dumps({"v": 1, "ts": at(seconds), "scope": "shop", "type": type} | fields)


KYRO = [
    kyro_line(0, "route_selected", nextAction="plan_sprint", packMode="scope"),
    kyro_line(1, "validation_result", source="analyze", blocking=True, codes=["A001", "A002"]),
    kyro_line(1, "blocked_reason", reason="no criteria", code="A001"),
    kyro_line(1, "blocked_reason", reason="no owner", code="A002"),
    kyro_line(5, "validation_result", source="analyze", blocking=False, codes=["A002"]),
    kyro_line(9, "close_snapshot", sprintN=1, snapshotId="one.json", outcome="shipped"),
    kyro_line(60, "gate_approved", gate="checker", taskId="T1"),
]


def reach_line(seconds, type, **payload):
    ids = {"trace_id": f"{type}-{seconds}", "run_id": "r1", "timestamp": at(seconds)}
    return json.dumps(ids | {"event_type": type, "source": "day.octo", "payload": payload})


REACH = [
    reach_line(0, "ARM_START", arm_name="mail", script="m.cs", mode="READ"),
    reach_line(0, "ARM_START", arm_name="lost", script="l.cs", mode="READ"),
    reach_line(1, "ARM_RETRY", arm_name="mail", attempt=2, reason="compile_error", error="CS1"),
    reach_line(3, "ARM_FAIL", arm_name="mail", attempts=2, final_error="CS2"),
    reach_line(3, "PAUSE_SURFACED", title="Next?", items=["one"], actions=["send"]),
    reach_line(8, "HUMAN_DECIDED", action_chosen="send", time_to_decide_ms=5200),
    reach_line(9, "ARM_START", arm_name="reply", script="r.cs", mode="ACT"),
    reach_line(10, "ACTION_TAKEN", action="send", target="reply", outcome="sent", exit_code=0),
    reach_line(11, "OCTO_CLOSED", arms_completed=1, arms_failed=1, close_tone="warm"),
    reach_line(99, "TRACE_ANNOTATED", run_id="r1", note="look at mail"),
]

FORMS = ("logfmt", "json", "cli", "cli json")
LOGS = {"vawe": VAWE, "kyro": KYRO, "trace": REACH} | {form: list(acolyte(form)) for form in FORMS}


def load(store, path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    result = store.import_files(path)
    assert (result.problems, result.skipped) == ([], {})


def tree(store, run=None):
    return [(s.depth, s.kind, s.name, s.status, s.duration_ms) for s in store.trace(run).spans]


def everything(store):
    traces = [store.trace(run.id, content=True) for run in store.runs()]
    rows = [row.as_json() for one in traces for row in (one.run, *one.spans, *one.events)]
    return rows + [event for event in store.events() if "run" not in event]


def rules(cli):
    rows = cli.json("report", "--rules", "--since", "2026-01-01")
    return {row["rule"]: (row["fired"], row["fixed"], row["still"]) for row in rows}


TASK_TREE = [
    (0, "agent", "task_1", "ok", 12000),
    (1, "wait", "queue", "ok", 2000),
    (1, "attempt", "generate", "ok", 6000),
    (2, "model", "gpt-5-mini", "ok", 2000),
    (2, "tool", "file-edit", "cancelled", 3000),
    (2, "tool", "shell-run", "error", 3000),
    (1, "attempt", "generate", "ok", 1000),
    (2, "tool", "file-read", "ok", 500),
]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_an_acolyte_task_gives_the_same_run(store, tmp_path, form):
    load(store, tmp_path / "log", LOGS[form])
    assert sorted(tree(store)) == sorted(TASK_TREE)
    trace = store.trace()
    assert (trace.run.tokens.input, trace.run.tokens.cache_read) == (5, 1100)
    failed = next(span for span in trace.spans if span.status == "error")
    assert failed.data["input"] == {"command": 'make A=1 "b c"'}
    assert failed.error == "timed out limit=3"
    assert {"task.state", "task.queued", "guard.decision", "run.summary"} < {
        e.type for e in trace.events
    }


def test_a_live_database_and_the_log_beside_it_give_one_run(store, tmp_path, cli):
    with closing(sqlite3.connect(tmp_path / "trace.db")) as db:
        add_rows(db, TASK[3:9])
        store.import_files(tmp_path / "trace.db")
        assert store.run().status == "unfinished"
        add_rows(db, TASK[9:])
        store.import_files(tmp_path / "trace.db")
    assert sorted(tree(store)[1:]) == sorted(TASK_TREE[2:])
    events = len(store.trace().events)
    load(store, tmp_path / "server.log", LOGS["logfmt"])
    assert sorted(tree(store)[1:]) == sorted(TASK_TREE[1:])
    assert (len(store.trace().events), store.run().wall_ms) == (events + 3, 12000)
    assert rules(cli) == {"lint": (1, 1, 0)}


def test_reading_a_closed_database_leaves_its_folder_as_it_was(store, tmp_path):
    (folder := tmp_path / "data?é").mkdir()
    with closing(sqlite3.connect(folder / "trace.db")) as db:
        add_rows(db, TASK)
    assert store.import_files(folder).files == {"Acolyte": 1}
    assert [path.name for path in folder.iterdir()] == ["trace.db"]


def test_an_acolyte_task_with_no_summary_is_unfinished(store, tmp_path):
    lines = [
        "Listening on 6767",
        *LOGS["logfmt"][:-1],
        f'{at(20)} level=warn msg="a \\"b\\" c:\\d"',
    ]
    (tmp_path / "server.log").write_text("\n".join(lines))
    assert store.import_files(tmp_path / "server.log").skipped == {"unreadable line": 1}
    assert store.run().status == "unfinished"
    assert [event["data"]["message"] for event in store.events(types=["log"])] == ['a "b" c:\\d']


def test_a_vawe_call_is_one_span_whose_time_counts_once(store, tmp_path, cli):
    load(store, tmp_path / "intro.runs.jsonl", VAWE)
    runs = store.runs(scope="intro")[::-1]
    assert [(run.name, run.status, run.duration_ms) for run in runs] == [
        ("dev", "ok", 40_000),
        ("dev", "error", 10_000),
        ("dev", "ok", 10_000),
        ("approve", "ok", 2000),
        ("ship", "ok", 100_000),
    ]
    assert runs[0].session == session_run("claude-code", "s-1")
    (report,) = cli.json("report", runs[0].id)
    assert report["time_ms"] == {"model": 0, "tool": 27_500, "wait": 12_500, "other": 0}
    assert rules(cli) == {"a": (1, 1, 0), "b": (2, 0, 1)}


def test_a_vawe_call_with_no_exit_code_says_so(store, tmp_path):
    load(store, tmp_path / "intro.runs.jsonl", [vawe_verb(50, 60, exitCode=None)])
    assert (store.run().status, store.run().error) == ("error", "no exit code")


def test_vawes_oldest_shape_takes_its_film_from_the_file_name(store, tmp_path):
    checks = [{"name": "fit", "ran": True, "fired": True, "codes": ["overflow"]}]
    line = {"at": at(5), "cmd": "check", "dirty": False, "checks": checks, "wallMs": 900}
    load(store, tmp_path / "old.runs.jsonl", [json.dumps(line)])
    assert (store.run().scope, store.run().duration_ms) == ("old", 900)
    assert [finding.rule for finding in store.trace().root.findings] == ["overflow"]


def test_a_kyro_sprint_is_a_run_and_its_validations_are_attempts(store, tmp_path, cli):
    load(store, tmp_path / "events.ndjson", KYRO)
    later, first = store.runs(scope="shop")
    assert (later.name, later.status) == ("sprint", "unfinished")
    assert tree(store, first.id) == [
        (0, "step", "sprint 1", "ok", 9000),
        (1, "attempt", "analyze", "error", None),
        (1, "attempt", "analyze", "ok", None),
    ]
    assert len(list(store.events(types=["blocked"]))) == 2
    assert rules(cli) == {"A001": (1, 1, 0), "A002": (2, 0, 1)}


def test_trace_arms_retries_and_pauses(store, tmp_path):
    load(store, tmp_path / "reach-trace.ndjson", REACH)
    assert sorted(tree(store), key=str) == sorted(
        [
            (0, "agent", "day.octo", "ok", 11_000),
            (1, "tool", "mail", "error", 3000),
            (2, "attempt", "attempt", "error", 1000),
            (2, "attempt", "attempt", "error", 2000),
            (1, "tool", "lost", "unfinished", None),
            (1, "wait", "person", "ok", 5200),
            (1, "tool", "reply", "ok", 1000),
        ],
        key=str,
    )
    load(store, tmp_path / "other-day.ndjson", [reach_line(9000, "ARM_START", arm_name="mail")])
    assert len(store.runs()) == 2


def test_the_public_samples(corpus, store):
    result = store.import_files(corpus / "kyro", corpus / "trace")
    assert result.files == {"Kyro": 1, "TRACE": 1}
    assert [problem.path.rpartition("/")[2] for problem in result.problems] == [
        "v3-task-journal.events.ndjson"
    ]
    morning, sprint = store.runs()
    assert (morning.tool_calls, morning.open_spans, morning.duration_ms) == (5, 0, 420_000)
    assert len(store.trace(sprint.id).events) == 7


@pytest.mark.parametrize("name", LOGS)
def test_a_line_at_a_time_or_saved_on_windows_gives_the_same(store, tmp_path, name):
    load(store, tmp_path / "clean", LOGS[name])
    with afterlog.Store(tmp_path / "growing") as growing:
        for count in range(len(LOGS[name])):
            load(growing, tmp_path / "grows", LOGS[name][: count + 1])
        assert everything(growing) == everything(store)
    (tmp_path / "journée").write_text("\r\n\r\n".join(["", *LOGS[name]]), encoding="utf-8-sig")
    with afterlog.Store(tmp_path / "windows") as windows:
        assert windows.import_files(tmp_path / "journée").skipped == {}
        assert everything(windows) == everything(store)


@pytest.mark.parametrize("name", ["vawe", "kyro", "trace", "json"])
@pytest.mark.parametrize("junk", [None, -1e300, "text", [[]], {"a": {}}])
def test_no_field_is_lost_and_none_of_a_wrong_type_stops_the_import(store, tmp_path, name, junk):
    lines, marks = [], []
    for line in LOGS[name]:
        row = json.loads(line)
        marks.append(f"mark-{len(marks)}-")
        row.get("payload", row)["unheard_of"] = marks[-1]
        lines.append(json.dumps(row))
    load(store, tmp_path / "marked", lines)
    kept = str(everything(store))
    assert [mark for mark in marks if mark not in kept] == []
    spoilt = [LOGS[name][0]]
    for row in map(json.loads, LOGS[name]):
        spoilt += [json.dumps(row | {key: junk}) for key in row]
        spoilt += [
            json.dumps(row | {"payload": row["payload"] | {key: junk}})
            for key in row.get("payload", ())
        ]
    (tmp_path / "spoilt").write_text("\n".join(spoilt))
    assert store.import_files(tmp_path / "spoilt").problems == []
    assert everything(store)
