"""Tool steps that are derived from the messages of a program's model calls."""

import json
import re

import pytest
from integrations import model_server as mock
from integrations import other_replies as other

import afterlog
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations.exchange import Exchanges
from afterlog.storage.content import Resolver

HI = {"role": "user", "content": "Hi"}


def call(path, body, reply):
    content = json.dumps({"model": "m"} | body).encode()
    request = read_request("POST", f"http://localhost{path}", {}, content)
    exchange = Exchanges(by_response_id=False).begin(request, afterlog.current())
    exchange.on_response(200, {})
    exchange.on_chunk(json.dumps(reply).encode())
    exchange.on_end()


def chat(result):
    asked = mock.chat(tool=True)["choices"][0]["message"]
    messages = [HI, asked, {"role": "tool", "tool_call_id": "call_1", "content": result}]
    return "/chat/completions", "messages", messages, mock.chat


def responses(result):
    """The server holds the history."""
    output = {"type": "function_call_output", "call_id": "call_1", "output": result}
    return "/responses", "input", [output], mock.response


def messages(result, **more):
    block = {"type": "tool_result", "tool_use_id": "toolu_1", **more}
    answer = {"role": "user", "content": [block | {"content": [{"type": "text", "text": result}]}]}
    history = [HI, {"role": "assistant", "content": [mock.MESSAGE_CALL]}, answer]
    return "/v1/messages", "messages", history, mock.message


def gemini(result):
    """The model gives no id, and the client makes one up."""
    asked = {"functionCall": other.GEMINI_CALL["functionCall"] | {"id": "weather_17"}}
    response = {"id": "weather_17", "name": "weather", "response": {"output": result}}
    answer = {"parts": [{"functionResponse": response}]}
    history = [HI, {"role": "model", "parts": [asked]}, answer]
    return "/models/m:generateContent", "contents", history, other.gemini


def converse(result):
    answer = {"toolResult": {"toolUseId": "tooluse_1", "content": [{"text": result}]}}
    asked = other.converse(tool=True)["output"]["message"]
    history = [HI, asked, {"role": "user", "content": [answer]}]
    return "/model/m/converse", "messages", history, other.converse


def ollama(result):
    history = [HI, other.ollama(tool=True)["message"], {"role": "tool", "content": result}]
    return "/api/chat", "messages", history, other.ollama


def run_agent(conversation, between=lambda: None):
    path, key, history, reply = conversation
    with afterlog.span("agent", kind="agent"):
        with afterlog.span("ask"):
            call(path, {key: [HI]}, reply(tool=True))
        between()
        with afterlog.span("ask"):
            call(path, {key: history}, reply())


def tools(store):
    return [span for span in store.trace(content=True).spans if span.kind == "tool"]


APIS = pytest.mark.parametrize("api", [chat, responses, messages, gemini, converse, ollama])


@APIS
def test_a_tool_call_and_its_result_are_a_step(store, api):
    result = "sunny " * 500
    run_agent(api(result), lambda: store.runs())
    trace = store.trace(content=True)
    _, _, first, tool, _, second = trace.spans
    assert (tool.kind, tool.name, tool.status, tool.depth) == ("tool", "weather", "ok", 1)
    assert tool.data == {"input": {"city": "Oslo"}, "output": result, "derived": True}
    assert (tool.start_us, tool.end_us) == (first.end_us, second.start_us)
    assert trace.run.tool_calls == store.runs()[0].tool_calls == 1


@pytest.mark.parametrize(
    ("conversation", "error"),
    [
        (messages("No such city.", is_error=True), "No such city."),
        (messages("Error: 0 were found", is_error=False), None),
        (chat("Error: no such city"), "Error: no such city"),
        (chat("KeyError: 'Oslo'"), "KeyError: 'Oslo'"),
        (chat('{"error": "No such city."}'), "No such city."),
        (chat('{"error": null, "sky": "clear"}'), None),
        (chat("Errors in forecasts are common."), None),
        (responses("Wall time: 1 s\nProcess exited with code 2\nOutput:\n"), "exit code 2"),
        (gemini("Output: a\nb\nExit Code: 3\nProcess Group PGID: 7"), "exit code 3"),
    ],
)
def test_a_result_that_is_a_failure(store, conversation, error):
    run_agent(conversation)
    (tool,) = tools(store)
    assert (tool.status, tool.error) == ("error" if error else "ok", error)
    assert store.runs()[0].tool_errors == bool(error)


@pytest.mark.parametrize(
    ("name", "kind"), [("weather", "tool"), ("run", "tool"), ("weather", "step")]
)
def test_a_tool_that_the_program_records_is_not_doubled(store, name, kind):
    run_agent(chat("sunny"), lambda: afterlog.span(name, kind=kind).end())
    assert [span for span in store.trace().spans if "derived" in span.data] == []


def test_a_call_with_no_result_is_a_step_only_while_the_program_is_at_it(store):
    with afterlog.span("agent"):
        call("/chat/completions", {"messages": [HI]}, mock.chat(tool=True))
        assert [tool.status for tool in tools(store)] == ["running"]
    assert tools(store) == []


def test_parallel_calls_without_ids_get_their_own_results(store):
    asked = [{"function": {"name": "weather", "arguments": {"city": city}}} for city in "AB"]
    reply = other.ollama()
    reply["message"]["tool_calls"] = asked
    results = [{"role": "tool", "tool_name": "weather", "content": text} for text in "ab"]
    with afterlog.span("agent"):
        call("/api/chat", {"messages": [HI]}, reply)
        call("/api/chat", {"messages": [HI, reply["message"], *results]}, other.ollama())
    assert [tool.data["input"]["city"] + tool.data["output"] for tool in tools(store)] == [
        "Aa",
        "Bb",
    ]


def long_chat(turns, result):
    history = [HI]
    with afterlog.span("agent", kind="agent"):
        for turn in range(turns):
            call("/chat/completions", {"messages": history}, mock.chat(tool=True))
            history += chat(result(turn))[2][1:]


def test_a_long_chat_is_read_in_proportion_to_its_size(store, monkeypatch):
    for _ in range(2):  # the second run's history is all in the store already
        long_chat(60, lambda turn: f"{turn} " * 50)
    assert [t.data["output"].split()[0] for t in tools(store)] == [*map(str, range(59))]
    values, resolve = [], Resolver.resolve
    monkeypatch.setattr(Resolver, "resolve", lambda *args: values.append(1) or resolve(*args))
    store.trace()
    assert 0 < len(values) < 60 * 60


def test_why_diff_and_context_see_the_steps(store):
    long_chat(6, lambda turn: "sunny")
    long_chat(6, lambda turn: "Error: no such city")
    assert "loop" in [found.symptom for found in store.why().symptoms]
    new, old = store.runs()
    assert "no such city" in repr(store.diff(old.id, new.id))
    steps = {tool.id for tool in tools(store)}
    assert {item.span for item in store.context().items if item.kind == "result"} <= steps


@APIS
def test_the_transcript_has_each_message_once(store, api):
    run_agent(api("sunny"))
    said = [(m.kind, m.result or m.text) for m in store.transcript().messages]
    reply = ("reply", mock.TEXT)
    assert said == [("prompt", "Hi"), reply, ("tool", "sunny"), reply]


@APIS
def test_diff_ignores_the_ids_and_signatures_that_a_server_draws(store, api):
    path, key, history, reply = api("sunny")

    def redrawn(value):
        text = re.sub(r"(?<=_)(1|17)(?=\")", "2", json.dumps(value))
        return json.loads(text.replace(other.SIGNATURE, "b3RoZXI="))

    run_agent((path, key, history, reply))
    run_agent((path, key, redrawn(history), lambda **options: redrawn(reply(**options))))
    new, old = store.runs()
    assert store.diff(old.id, new.id).first_divergence is None


def test_context_follows_a_history_that_the_server_holds(store):
    def reply(number, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 10}
        return mock.response(tool=number == 1) | {"id": f"resp_{number}", "usage": usage}

    with afterlog.span("agent", kind="agent"):
        call("/responses", {"input": "Hi"}, reply(1, 100))
        result = responses("sunny " * 700)[2]
        call("/responses", {"input": result, "previous_response_id": "resp_1"}, reply(2, 1110))
        call("/responses", {"input": "Thanks", "previous_response_id": "resp_2"}, reply(3, 1122))
    (result,) = [item for item in store.context().items if item.kind == "result"]
    assert (result.span, result.tokens, result.calls) == (tools(store)[0].id, 1000, 2)


def test_the_shell_tool_of_the_responses_api(store):
    asked = {"type": "shell_call", "call_id": "c", "action": {"commands": ["make"]}}
    ran = {"stdout": "", "stderr": "No rule.", "outcome": {"type": "exit", "exit_code": 2}}
    history = [{"type": "shell_call_output", "call_id": "c", "output": [ran]}]
    run_agent(("/responses", "input", history, lambda **_: {"output": [asked]}))
    (tool,) = tools(store)
    assert (tool.name, tool.data["input"], tool.data["exit_code"]) == ("shell", asked["action"], 2)


def test_bedrocks_cache_marker_is_no_part_of_the_prompt(store):
    prompt = {"role": "user", "content": [{"text": "Hi"}, {"cachePoint": {"type": "default"}}]}
    with afterlog.span("agent"):
        call("/model/m/converse", {"messages": [prompt]}, other.converse())
    assert [message.text for message in store.transcript().messages] == ["Hi", mock.TEXT]
