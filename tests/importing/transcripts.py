"""Small transcripts in each agent's format, and ways to look at what they became."""

import json
from itertools import count
from pathlib import Path

from support import T0

from afterlog.model.times import SECOND, format_timestamp

SESSION = "11111111-1111-4111-8111-111111111111"


def stamp(at):
    return format_timestamp(T0 + round(at * SECOND))[:23] + "Z"


def encode(rows):
    return [json.dumps(row).encode() + b"\n" for row in rows]


def save(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(encode(rows)))
    return path


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def outline(store, run=None):
    """Each span under the root: its indented name, status, start and length in seconds."""
    return [
        (
            "  " * (span.depth - 1) + span.name,
            span.status,
            round((span.start_us - T0) / SECOND, 2),
            None if span.duration_ms is None else round(span.duration_ms / 1000, 2),
        )
        for span in store.trace(run).spans[1:]
    ]


def spans(store, kind, run=None):
    return [span for span in store.trace(run, content=True).spans if span.kind == kind]


def everything(store):
    """All that a reader can learn from a store."""
    traces = [store.trace(run.id, content=True) for run in store.runs()]
    return {
        trace.run.id: (trace.run, [span.as_json() for span in trace.spans], trace.events)
        for trace in traces
    }


def totals(runs):
    calls = ("tool_calls", "tool_errors", "tool_cancelled", "model_calls")
    tokens = ("input", "output", "cache_read", "cache_write")
    return {
        **{key: sum(getattr(run, key) for run in runs) for key in calls},
        **{key: sum(getattr(run.tokens, key) or 0 for run in runs) for key in tokens},
    }


class Claude:
    """Each method adds a row `at` some seconds after T0."""

    def __init__(self, session=SESSION, cwd="/code/shop", agent=None):
        self.rows = [{"type": "permission-mode", "permissionMode": "default", "sessionId": session}]
        self.common = {"sessionId": session, "cwd": str(cwd), "isSidechain": agent is not None}
        self.common |= {"agentId": agent} if agent else {}
        self._uuids = (f"{agent or 'row'}-{number}" for number in count())
        self._last = None

    def row(self, at, type, **fields):
        uuid = next(self._uuids)
        row = {"parentUuid": self._last, **self.common, "type": type, "uuid": uuid}
        self.rows.append(row | {"timestamp": stamp(at)} | fields)
        self._last = uuid
        return self

    def user(self, at, content, **fields):
        return self.row(at, "user", message={"role": "user", "content": content}, **fields)

    def reply(self, at, id, block, stop=None, output=5, model="claude-sonnet-4-5", usage=(), **row):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        usage = {"input_tokens": 10, "output_tokens": output, **dict(usage)}
        message = {"id": id, "model": model, "content": [block], "stop_reason": stop}
        return self.row(at, "assistant", message=message | {"usage": usage}, **row)

    def use(self, at, id, call, name="Bash", row=(), **arguments):
        block = {"type": "tool_use", "id": call, "name": name, "input": arguments}
        return self.reply(at, id, block, "tool_use", **dict(row))

    def result(self, at, call, content, error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": error}
        return self.user(at, [block], **fields)

    def retry(self, at, delay_ms):
        cause = {"type": "error", "error": {"message": "Slow down"}}
        error = {"status": 429, "headers": {"x-private": "a header's value"}, "error": cause}
        facts = {"error": error, "retryInMs": delay_ms, "maxRetries": 4}
        return self.row(at, "system", subtype="api_error", **facts)

    def done(self, at):
        return self.row(at, "system", subtype="turn_duration")

    def note(self, type, **fields):
        self.rows.append({"type": type, "sessionId": self.common["sessionId"], **fields})
        return self

    def save(self, path="session.jsonl"):
        return save(path, self.rows)


def notice(task, call, status):
    fields = {"task-id": task, "tool-use-id": call, "status": status, "summary": f"It {status}"}
    body = "".join(f"<{tag}>{text}</{tag}>\n" for tag, text in fields.items())
    return f"<task-notification>\n{body}</task-notification>"


def busy_claude(**where):
    """A session with one of nearly everything."""
    return (
        Claude(**where)
        .user(0, "<command-name>/fix</command-name><command-args>the tests</command-args>")
        .row(0, "attachment", attachment={"type": "reminder", "text": "Be brief. " * 200})
        .reply(2, "m1", {"type": "thinking", "thinking": "Run them first."})
        .reply(3, "m1", "Running.")
        .use(4, "m1", "t1", command="pytest")
        .note("ai-title", aiTitle="Fix the tests")
        .result(9, "t1", "Exit code 1\nAssertionError: 2 != 3", error=True)
        .retry(10, 1000)
        .use(13, "m2", "t2", command="make", run_in_background=True)
        .result(14, "t2", "Started", toolUseResult={"backgroundTaskId": "b1"})
        .reply(15, "m3", "Building.", "end_turn")
        .done(15)
        .user(30, notice("b1", "t2", "completed"))
        .reply(31, "m4", "Built.", "end_turn")
        .row(50, "system", subtype="compact_boundary", compactMetadata={"durationMs": 5000})
        .user(50, "Summary: all built", isCompactSummary=True)
        .user(60, "Ship it, café ☕")
        .reply(61, "m5", "Pushing.")
        .use(62, "m5", "t3", command="git push")
    )


def uuid7(number):
    return f"0190{number:04x}-0000-7000-8000-000000000000"


class Codex:
    def __init__(self, thread=None, **header):
        self.rows, self.total = [], 0
        self.thread = thread or uuid7(10)
        header = {"id": self.thread, "timestamp": stamp(0), "cwd": "/code/shop", **header}
        self.row(0, "session_meta", **header)

    def row(self, at, kind, /, **payload):
        self.rows.append({"timestamp": stamp(at), "type": kind, "payload": payload})
        return self

    def event(self, at, type, **fields):
        return self.row(at, "event_msg", type=type, **fields)

    def item(self, at, type, **fields):
        return self.row(at, "response_item", type=type, **fields)

    def turn(self, at, id, prompt):
        if id:
            self.event(at, "task_started", turn_id=id)
        self.row(at, "turn_context", turn_id=id, model="gpt-5")
        self.item(at, "message", role="user", content=[{"type": "input_text", "text": prompt}])
        return self.event(at, "user_message", message=prompt)

    def say(self, at, text):
        content = [{"type": "output_text", "text": text}]
        return self.item(at, "message", role="assistant", content=content)

    def call(self, at, id, name="exec_command", **arguments):
        return self.item(
            at, "function_call", call_id=id, name=name, arguments=json.dumps(arguments)
        )

    def output(self, at, id, text):
        return self.item(at, "function_call_output", call_id=id, output=text)

    def tokens(self, at, *, moved=True):
        self.total += 110 * moved
        last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 10}
        info = {"total_token_usage": {"total_tokens": self.total}, "last_token_usage": last}
        return self.event(at, "token_count", info=info)

    def answer(self, at, text="Done"):
        return self.say(at, text).tokens(at).event(at, "task_complete")

    def save(self, folder="."):
        return save(Path(folder, f"rollout-2026-12-01T12-00-00-{self.thread}.jsonl"), self.rows)


def exited(code, text):
    return f"Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{text}"


def busy_codex(**header):
    return (
        Codex(base_instructions={"text": "You are terse."}, **header)
        .turn(1, uuid7(11), "Fix the tests")
        .item(2, "reasoning", summary=[{"type": "summary_text", "text": "Run them first."}])
        .call(3, "c1", cmd="pytest")
        .tokens(3)
        .output(8, "c1", exited(1, "AssertionError: 2 != 3\n1 test run"))
        .answer(10)
        .turn(20, uuid7(12), "Again")
        .tokens(20, moved=False)
        .event(23, "turn_aborted", reason="interrupted")
        .event(30, "task_started", turn_id=uuid7(13))
        .row(36, "compacted", message="", replacement_history=[{"type": "message"}])
        .event(36, "task_complete")
    )


def gemini_header(session=SESSION, **fields):
    return {"sessionId": session, "projectHash": "ab12", "startTime": stamp(0), **fields}


def gemini(at, id, type, content="", **fields):
    if type == "gemini":
        tokens = {"input": 100, "cached": 60, "output": 10, "thoughts": 5, "tool": 0}
        fields = {"tokens": tokens, "model": "gemini-2.5-pro", **fields}
    return {"id": id, "timestamp": stamp(at), "type": type, "content": content, **fields}


def gemini_call(at, id, output, status="success", name="run_shell_command", **fields):
    result = output and [{"functionResponse": {"id": id, "response": {"output": output}}}]
    call = {"id": id, "name": name, "args": {"command": "pytest"}, "result": result}
    return call | {"status": status, "timestamp": stamp(at), **fields}


def busy_gemini():
    context = gemini(0, "context", "user", [{"text": "<session_context>Today is Tuesday"}])
    failed = gemini_call(8, "g1", "Output: AssertionError: 2 != 3\nExit Code: 1")
    summary = [gemini(40, "s1", "user", "Summary"), gemini(40, "s2", "gemini", "OK", tokens=None)]
    return [
        gemini_header(),
        {"$set": {"messages": [context]}},
        gemini(1, "u1", "user", [{"text": "Fix the tests"}]),
        gemini(3, "a1", "gemini", "Running."),
        gemini(3, "a1", "gemini", "Running.", toolCalls=[gemini_call(3, "g1", None, "scheduled")]),
        gemini(3, "a1", "gemini", "Running.", toolCalls=[failed]),
        gemini(8, "u2", "user", failed["result"]),
        gemini(10, "a2", "gemini", "Done"),
        {"$rewindTo": "a2"},
        gemini(20, "u3", "user", "Again"),
        gemini(23, "i1", "info", "Request cancelled."),
        {"$set": {"sessionId": SESSION}},
        {"$set": {"messages": [context, *summary]}},
    ]
