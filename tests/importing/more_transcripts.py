"""Small sessions of OpenCode, Copilot CLI, pi and Qwen Code. Times are seconds after T0."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from importing.transcripts import SESSION, save, stamp
from support import T0

FAILURE = "AssertionError: 2 != 3"


def ms(at):
    return T0 // 1000 + round(at * 1000)


class Pi:
    def __init__(self, session=SESSION, cwd="/code/shop", at=0, **header):
        self.session = session
        header |= {"id": session, "timestamp": stamp(at), "cwd": str(cwd)}
        self.rows = [{"type": "session", "version": 3, **header}]

    def row(self, at, type, **fields):
        parent = self.rows[-1]["id"] if len(self.rows) > 1 else None
        row = {"type": type, "id": f"row{len(self.rows)}", "parentId": parent}
        self.rows.append(row | {"timestamp": stamp(at)} | fields)
        return self

    def message(self, at, role, content, **fields):
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return self.row(at, "message", message={"role": role, "content": content, **fields})

    def user(self, at, text):
        return self.message(at, "user", text)

    def reply(self, at, content, stop="stop", tokens=1, **fields):
        fields |= {"provider": "openai", "model": "gpt-5", "usage": pi_tokens(tokens)}
        return self.message(
            at, "assistant", content, stopReason=stop, timestamp=ms(at - 1), **fields
        )

    def use(self, at, name="bash", **arguments):
        call = {"type": "toolCall", "id": "call_0", "name": name, "arguments": arguments}
        return self.reply(at, [call], "toolUse")

    def result(self, at, text, name="bash", **fields):
        return self.message(at, "toolResult", text, toolCallId="call_0", toolName=name, **fields)

    def save(self):
        return save(Path.home() / f".pi/agent/sessions/--shop--/t_{self.session}.jsonl", self.rows)


def pi_tokens(n=1):
    return {"input": 40 * n, "output": 10 * n, "cacheRead": 60 * n, "cost": {"total": 0.25 * n}}


def busy_pi(prompt="Fix the tests", **where):
    return (
        Pi(**where)
        .row(0, "model_change", modelId="gpt-5")
        .user(1, prompt)
        .use(3, command="pytest")
        .result(8, f"{FAILURE}\n\nCommand exited with code 1", isError=True)
        .user(8, "Mind the docs")
        .reply(9, [], "error", tokens=0, errorMessage="429 Slow down")
        .use(12, "edit", path="a.py")
        .result(13, "Edited", "edit", details={"diff": "-1 a\n+1 b\n+2 c"})
        .reply(15, "Done")
        .row(20, "compaction", summary="All fixed", tokensBefore=900, usage=pi_tokens())
        .row(25, "usage", kind="cache_warm", model="gpt-5-mini", usage=pi_tokens())
        .user(30, "Again")
        .reply(33, [], "aborted", tokens=0)
    )


class Qwen:
    def __init__(self, session=SESSION, cwd="/code/shop", agent=None):
        self.rows, self.session, self.agent = [], session, agent
        self.common = {"sessionId": session, "cwd": str(cwd), "gitBranch": "main"}
        self.common |= {"agentId": agent, "agentName": "explore"} if agent else {}

    def row(self, at, type, parts=None, **fields):
        row = {"uuid": f"{self.agent}{len(self.rows)}", "type": type, "timestamp": stamp(at)}
        self.rows.append(
            row | self.common | fields | ({"message": {"parts": parts}} if parts else {})
        )
        return self

    def system(self, at, subtype, **payload):
        return self.row(at, "system", subtype=subtype, systemPayload=payload)

    def user(self, at, text, **fields):
        return self.row(at, "user", [{"text": text}], **fields)

    def telemetry(self, at, name, agent=None, **fields):
        prompt = f"{self.session}#{agent}#1" if agent else f"{self.session}########1"
        event = {"event.name": f"qwen-code.{name}", "prompt_id": prompt, "duration_ms": 1000}
        event |= {"subagent_name": "explore"} if agent else {}
        return self.system(at, "ui_telemetry", uiEvent=event | {"model": "qwen3-coder"} | fields)

    def response(self, at, agent=None, prompt=100):
        counts = {"input": prompt, "output": 10, "cached_content": 60, "thoughts": 4}
        counts["total"] = prompt + 10
        fields = {f"{name}_token_count": count for name, count in counts.items()}
        return self.telemetry(at, "api_response", agent, **fields)

    def reply(self, at, part, prompt=100):
        tokens = {"promptTokenCount": prompt, "candidatesTokenCount": 10}
        tokens["cachedContentTokenCount"] = 60
        if not self.agent:
            self.response(at, prompt=prompt)
        part = {"text": part} if isinstance(part, str) else part
        return self.row(at, "assistant", [part], usageMetadata=tokens)

    def use(self, at, id, name="run_shell_command", **args):
        return self.reply(at, {"functionCall": {"id": id, "name": name, "args": args}})

    def result(self, at, id, name="run_shell_command", status=None, **response):
        part = {"functionResponse": {"id": id, "name": name, "response": response}}
        return self.row(at, "tool_result", [part], toolCallResult={"status": status})

    def save(self):
        name = (
            f"subagents/{self.session}/agent-{self.agent}"
            if self.agent
            else f"chats/{self.session}"
        )
        return save(Path.home() / f".qwen/projects/-code-shop/{name}.jsonl", self.rows)


QWEN_FAILURE = f"Command: pytest\nOutput: {FAILURE}\nError: (none)\nExit Code: 1\nSignal: (none)"


def busy_qwen(prompt="Fix the tests", **where):
    test = {"function_name": "run_shell_command", "function_args": {"command": "pytest"}}
    return (
        Qwen(**where)
        .system(0, "slash_command", rawCommand="/model")
        .user(1, prompt)
        .use(3, "c1", "agent", subagent_type="explore")
        .response(5, "explore-c1")
        .telemetry(7, "tool_call", "explore-c1", call_id="s1", error=QWEN_FAILURE, **test)
        .response(8, "explore-c1", prompt=200)
        .result(9, "c1", "agent", output="It fails")
        .telemetry(10, "api_error", error_message="Slow down", status_code=429)
        .response(12, prompt=70)
        .reply(14, "Done")
        .system(20, "chat_compression", compressedHistory=[{"parts": [{"text": "All fixed"}]}])
        .system(25, "rewind")
        .user(30, "Again")
        .use(32, "c2", command="make")
        .result(36, "c2", status="cancelled", error="[Operation Cancelled] User did not allow it")
    )


class Copilot:
    """`exact` writes each call's tokens, as newer versions do."""

    def __init__(self, session=SESSION, cwd="/code/shop", exact=False, at=0):
        self.rows, self.session, self.exact = [], session, exact
        context = {"cwd": str(cwd), "branch": "main", "headCommit": "abc1234"}
        self.event(at, "session.start", sessionId=session, startTime=stamp(at), context=context)

    def event(self, at, type, agent=None, **data):
        row = {"type": type, "data": data, "id": f"{self.session}-{len(self.rows)}"}
        self.rows.append(row | {"timestamp": stamp(at)} | ({"agentId": agent} if agent else {}))
        return self

    def user(self, at, text, **data):
        return self.event(at, "user.message", content=text, **data)

    def reply(self, at, text="", agent=None, model="gpt-5.4", **data):
        if self.exact:
            usage = copilot_tokens() | {"model": model, "duration": 1000, "finishReason": "stop"}
            self.event(at, "session.usage_record", agent, usage=usage)
        else:
            data["outputTokens"] = 10
        return self.event(at, "assistant.message", agent, content=text, model=model, **data)

    def use(self, at, id, name="bash", agent=None, **arguments):
        self.reply(at, agent=agent, toolRequests=[{"toolCallId": id}])
        call = {"toolCallId": id, "toolName": name, "arguments": arguments}
        return self.event(at, "tool.execution_start", agent, **call)

    def result(self, at, id, text, agent=None):
        end = {"toolCallId": id, "success": True, "result": {"content": text}}
        return self.event(at, "tool.execution_complete", agent, **end)

    def exit(self, at, calls, size=1):
        totals = {"requests": {"count": calls}, "usage": copilot_tokens(calls, size)}
        metrics = {"gpt-5.4": totals | {"totalNanoAiu": calls * 10**9}}
        return self.event(at, "session.shutdown", modelMetrics=metrics)

    def save(self):
        return save(Path.home() / f".copilot/session-state/{self.session}/events.jsonl", self.rows)


def copilot_tokens(calls=1, size=1):
    counts = {"inputTokens": 100 * size, "outputTokens": 10, "cacheReadTokens": 60 * size}
    return {name: count * calls for name, count in counts.items()}


def busy_copilot(prompt="Fix the tests", **where):
    summary = {"summaryContent": "All fixed", "compactionTokensUsed": copilot_tokens()}
    return (
        Copilot(**where)
        .user(1, prompt)
        .use(3, "c1", "task", prompt="Run them")
        .event(3, "subagent.started", "a1", toolCallId="c1", agentName="explore")
        .user(4, "Run them", agent="a1", source="agent-1")
        .use(5, "s1", agent="a1", command="pytest")
        .event(5, "permission.requested", "a1", permissionRequest={"toolCallId": "s1"})
        .event(7, "permission.completed", "a1", toolCallId="s1")
        .result(8, "s1", f"{FAILURE}\n<shellId: 0 completed with exit code 1>", "a1")
        .reply(9, "It fails", "a1")
        .event(9, "subagent.completed", "a1", toolCallId="c1")
        .result(10, "c1", "It fails")
        .reply(12, "Done")
        .event(20, "session.compaction_complete", success=True, **summary)
        .exit(25, 4)
        .event(28, "session.resume", context={"branch": "fix"})
        .user(30, "Again")
        .event(33, "session.error", message="Slow down", statusCode=429)
    )


class OpenCode:
    """A session of version 1."""

    def __init__(self, session="ses_1", cwd="/code/shop", at=0, parent=None, version="1.19.5"):
        self.info = {"id": session, "directory": str(cwd), "parentID": parent, "version": version}
        self.info |= {"title": "New session - 2026-12-01", "time": {"created": ms(at)}}
        self.messages = []

    def message(self, at, role, parts, end=None, **info):
        times = {"created": ms(at)} | ({"completed": ms(end)} if end else {})
        info |= {
            "id": f"msg_{self.info['id']}_{len(self.messages):02}",
            "role": role,
            "time": times,
        }
        self.messages.append({"info": info, "parts": parts})
        return self

    def user(self, at, text):
        return self.message(at, "user", [{"type": "text", "text": text}])

    def reply(self, at, end, *parts, **info):
        tokens = {"input": 40, "output": 6, "reasoning": 4, "cache": {"read": 60, "write": 0}}
        parts = [
            {"type": "text", "text": part} if isinstance(part, str) else part for part in parts
        ]
        has_tools = any(part["type"] == "tool" for part in parts)
        known = {"modelID": "gpt-5", "providerID": "openai"}
        if end:
            known |= {
                "tokens": tokens,
                "cost": 0.25,
                "finish": "tool-calls" if has_tools else "stop",
            }
        return self.message(at, "assistant", [{"type": "step-start"}, *parts], end, **known | info)

    def document(self):
        return {"info": self.info, "messages": self.messages}

    def export(self, path="export.json"):
        Path(path).write_text(json.dumps(self.document(), indent=2))
        return Path(path)

    def save(self, db=None):
        """Put it in the database, in place of its earlier state."""
        if db is None:
            with closing(opencode_database()) as own:
                return self.save(own)
        info, session = self.info, self.info["id"]
        fields = (info[key] for key in ("id", "parentID", "directory", "title", "version"))
        now = db.execute("SELECT coalesce(max(time_updated), 0) + 1 FROM session").fetchone()[0]
        with db:
            row = [*fields, info["time"]["created"], now]
            db.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            for message in self.messages:
                id, created = message["info"]["id"], message["info"]["time"]["created"]
                row = [id, session, created, now, json.dumps(message["info"])]
                db.execute("REPLACE INTO message VALUES (?, ?, ?, ?, ?)", row)
                for number, part in enumerate(message["parts"]):
                    row = [f"{id}_{number}", id, session, now, json.dumps(part)]
                    db.execute("REPLACE INTO part VALUES (?, ?, ?, ?, ?)", row)
        return Path.home() / OPENCODE_DB


OPENCODE_DB = ".local/share/opencode/opencode.db"


def opencode_database():
    (path := Path.home() / OPENCODE_DB).parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=0)
    db.executescript("""
        PRAGMA journal_mode = WAL;
        PRAGMA synchronous = OFF;
        CREATE TABLE IF NOT EXISTS session
            (id PRIMARY KEY, parent_id, directory, title, version, time_created, time_updated);
        CREATE TABLE IF NOT EXISTS message
            (id PRIMARY KEY, session_id, time_created, time_updated, data);
        CREATE TABLE IF NOT EXISTS part
            (id PRIMARY KEY, message_id, session_id, time_updated, data);
    """)
    return db


def opencode_tool(at, end, name="bash", input=None, **state):
    times = {"start": ms(at)} | ({"end": ms(end)} if end else {})
    status = "error" if "error" in state else "completed" if end else "running"
    state |= {"status": status, "input": input or {"command": "pytest"}, "time": times}
    return {"type": "tool", "tool": name, "callID": "call_0", "state": state}


def busy_opencode(prompt="Fix the tests", **where):
    tests = opencode_tool(3, 8, output=FAILURE, metadata={"exit": 1})
    read = opencode_tool(4, 5, "read", {"filePath": "a.py"}, output="x = 1")
    limit = {"name": "APIError", "data": {"message": "Slow down", "statusCode": 429}}
    return (
        OpenCode(**where)
        .user(1, prompt)
        .reply(2, 8, tests, read)
        .reply(9, 10, "Done")
        .message(15, "user", [{"type": "compaction", "auto": False}])
        .reply(15, 20, "All fixed", summary=True)
        .user(30, "Again")
        .reply(31, 33, tokens=None, cost=0, error=limit)
    )
