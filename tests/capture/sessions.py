"""An agent's session of two calls, sent through the proxy and also saved as its transcript."""

import os

from capture.in_process import BODY, capturing, post
from importing.more_transcripts import OpenCode
from importing.transcripts import SESSION, Claude
from integrations.model_server import message, message_events
from support import T0

from afterlog.model.times import SECOND, now

PROMPT = "Check the weather"
HEADERS = {
    "claude": {"x-claude-code-session-id": SESSION},
    "opencode": {"x-session-id": "ses_1", "user-agent": "opencode/1.19"},
}
_USAGE = {"input_tokens": 5, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100}
_TOKENS = {"input": 5, "output": 40, "reasoning": 0, "cache": {"read": 1000, "write": 100}}


def reply(id, **options):
    start, *rest = message_events(**options)
    return [start | {"message": start["message"] | {"id": id, "model": BODY["model"]}}, *rest]


def seconds():
    """The present time, as the transcripts' builders take it."""
    return (now() - T0) / SECOND


def record_session(agent, server):
    """Capture a call for a title and then the session's two. Return its transcript, unsaved."""
    ids = ["msg_title", "msg_first", "msg_second"]
    server.answers = [reply(id, tool=id == "msg_first") for id in ids]
    server.answers[0][-2]["usage"] = {"output_tokens": 3}
    # Each request's first message is a list that is stored apart, and starts as the title's does.
    parts = [
        {"type": "text", "text": f"<system-reminder>{n}{'.' * 900}</system-reminder>"}
        for n in "abc"
    ]
    asked = [{"role": "user", "content": [*parts, {"type": "text", "text": PROMPT}]}]
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Rain"}
    answered = [{"role": "assistant", "content": message(tool=True)["content"]}]
    answered.append({"role": "user", "content": [result]})
    offer = {"system": "Be terse.", "tools": [{"name": "weather", "input_schema": {}}]}
    bodies = [{"messages": [{"role": "user", "content": parts}]}]
    bodies += [offer | {"messages": asked}, offer | {"messages": asked + answered}]
    with capturing(agent) as (_, environ):
        times = [seconds()]
        for body in bodies:
            post(environ["ANTHROPIC_BASE_URL"], body=BODY | body, headers=HEADERS[agent]).read()
            times.append(seconds())
    return _transcript(agent, *times)


def _transcript(agent, start, _, first, second):
    if agent == "claude":
        counts = {"output": 40, "usage": _USAGE}
        return (
            Claude(cwd=os.getcwd())
            .user(start, PROMPT)
            .use(first, "msg_first", "toolu_1", "weather", counts, city="Oslo")
            .result(first, "toolu_1", "Rain")
            .reply(second, "msg_second", "Hello", "end_turn", **counts)
        )
    state = {"status": "completed", "input": {"city": "Oslo"}, "output": "Rain"}
    state["time"] = dict.fromkeys(("start", "end"), int((T0 + first * SECOND) // 1000))
    tool = {"type": "tool", "tool": "weather", "callID": "toolu_1", "state": state}
    known = {"tokens": _TOKENS, "modelID": BODY["model"], "providerID": "anthropic"}
    return (
        OpenCode(cwd=os.getcwd(), at=start)
        .user(start, PROMPT)
        .reply(start, first, tool, **known)
        .reply(first, second, "Hello", **known)
    )
