"""`transcript` on programs' own calls, each of which repeats the history."""

import json
import random

import pytest

import afterlog
from afterlog.analysis import histories


def chat(messages, reply, **fields):
    with afterlog.span("chat", kind="model", input=messages, **fields) as call:
        call.set(output=reply)
        call.usage(input=10, output=1)


def tool(name, given, result):
    with afterlog.span(name, kind="tool", input=given) as call:
        call.set(output=result)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def said(store, **options):
    return [(message.kind, message.text) for message in store.transcript(**options).messages]


def exchange(vendor, key, city, result):
    """A call of `weather` and its result, as each API spells them."""
    given = {"city": city}
    if vendor == "openai":
        function = {"name": "weather", "arguments": json.dumps(given)}
        asked = {"id": key, "type": "function", "function": function}
        answer = {"role": "tool", "tool_call_id": key, "content": result}
        return {"role": "assistant", "tool_calls": [asked]}, answer
    if vendor == "anthropic":
        asked = {"type": "tool_use", "id": key, "name": "weather", "input": given}
        answer = {"type": "tool_result", "tool_use_id": key, "content": result}
        return assistant([asked]), user([answer])
    asked = {"functionCall": {"name": "weather", "args": given}}
    answer = {"functionResponse": {"name": "weather", "response": result}}
    return {"role": "model", "parts": [asked]}, {"role": "user", "parts": [answer]}


@pytest.mark.parametrize("seed", range(18))
def test_each_message_appears_once(store, seed):
    """People repeat themselves, and programs trim the history and change their instructions."""
    rng, vendor = random.Random(seed), ("openai", "anthropic", "gemini")[seed % 3]
    window, has_spans = (1000, 7, 4)[seed // 3 % 3], seed < 9
    history, expected = [], []

    def ask(reply):
        system = {"role": "system", "content": f"It is {rng.randrange(3)} o'clock."}
        chat([system, *history[-window:]], [reply])
        history.append(reply)

    with afterlog.span("agent", kind="agent"):
        for turn in range(12):
            history.append(user(question := rng.choice(["yes", "go on", f"question {turn}"])))
            expected.append(("prompt", question, None))
            for step in range(rng.randrange(3)):
                city, result = rng.choice(["Oslo", "Lima"]), f"{turn}.{step} degrees"
                asked, answer = exchange(vendor, f"c{turn}-{step}", city, result)
                ask(asked)
                history.append(answer)
                if has_spans:
                    tool("weather", {"city": city}, result)
                expected.append(("tool", f"weather {city}", result))
            ask(assistant(answer := rng.choice(["OK", f"answer {turn}"])))
            expected.append(("reply", answer, None))
    assert [(m.kind, m.text, m.result) for m in store.transcript().messages] == expected
    assert len(store.search("go on", kind="prompt")) == expected.count(("prompt", "go on", None))


def test_a_long_chat_reads_each_stored_message_about_once(store, monkeypatch):
    history = []
    with afterlog.span("agent", kind="agent"):
        for turn in range(150):
            history.append(user(f"question {turn} " * 30))
            chat(history, f"answer {turn}")
            history.append(assistant(f"answer {turn}"))
    reads, read = [], histories.read_message
    monkeypatch.setattr(histories, "read_message", lambda m: reads.append(m) or read(m))
    assert len(store.transcript().messages) == 300
    assert 299 <= len(reads) < 600


def test_retries_seeded_histories_and_histories_kept_by_the_server(store):
    seeded = [user("2+2?"), assistant("4"), user("3+3?")]
    with afterlog.span("agent", kind="agent"):
        with pytest.raises(TimeoutError), afterlog.span("chat", kind="model", input=seeded):
            raise TimeoutError("slow")
        chat(seeded, '{"sum": 6}')
        chat([*seeded, assistant("6, in other words"), user("Sure?")], "Yes")
        for previous in ("r1", "r2"):
            chat("more", f"after {previous}", parameters={"previous_response_id": previous})
    assert [text for _, text in said(store)] == [
        *("2+2?", "4", "3+3?", "TimeoutError: slow", '{"sum": 6}', "Sure?", "Yes"),
        *("more", "after r1", "more", "after r2"),
    ]


def test_instructions_and_observations_are_not_the_persons_words(store):
    history = [{"role": "system", "content": "Be brief."}, user("Weather?")]
    with afterlog.span("agent", kind="agent"):
        chat(history, "Action: weather")
        tool("weather", "Oslo", "sunny")
        chat([*history, assistant("Action: weather"), user("Observation: sunny")], "Sunny.")
    assert said(store, prompts=True) == [("prompt", "Weather?")]
    injected = [text for kind, text in said(store, all=True) if kind == "injected"]
    assert injected == ["Be brief.", "Observation: sunny"]


def test_a_call_that_a_framework_also_reports_appears_once(store):
    with afterlog.span("agent", kind="agent"), afterlog.span("llm", kind="model") as outer:
        chat([user("Hi")], "Hello")
        outer.set(input=[{"role": "human", "content": "Hi"}], output="Hello")
    assert said(store) == [("prompt", "Hi"), ("reply", "Hello")]


def test_a_tool_that_calls_a_model_is_a_sub_agent_and_a_workflow_only_groups(store):
    with afterlog.span("workflow", kind="agent"):
        with afterlog.span("triage", kind="agent"):
            chat([user("Refund?")], "Let me ask.")
            with afterlog.span("policy", kind="tool"):
                chat([user("What is the rule?")], "30 days.")
        with afterlog.span("billing", kind="agent"):
            chat([user("Refund?"), assistant("Let me ask.")], "Refunded.")
    assert said(store) == [
        ("prompt", "Refund?"),
        ("reply", "Let me ask."),
        ("agent", "policy What is the rule?"),
        ("reply", "Refunded."),
    ]
    assert store.transcript().messages[2].result == "30 days."
    assert store.transcript().resume is None


def test_an_agent_whose_calls_have_no_content_speaks_for_itself(store):
    with afterlog.span("agent", kind="agent", input="Weather?") as agent:
        chat(None, None)
        tool("weather", "Oslo", "x" * 5000)
        agent.set(output="Sunny.")
    assert said(store) == [("prompt", "Weather?"), ("tool", "weather Oslo"), ("reply", "Sunny.")]
    start, whole = (store.transcript(all=whole).messages[1] for whole in (False, True))
    assert (start.is_cut, whole.is_cut, whole.result) == (True, False, "x" * 5000)


def test_opentelemetry_messages(store, corpus):
    store.import_files(corpus / "otlp" / "agentevals-tempo-kagent.json")
    assert [kind for kind, _ in said(store)] == ["prompt", "tool", "reply"]


@pytest.mark.parametrize("seed", range(5))
def test_any_shape_of_message_reads_without_an_error(store, seed):
    rng = random.Random(seed)
    keys = ["role", "content", "type", "text", "parts", "tool_calls", "function", "id", "name"]
    keys += ["path", "edits", "changes", "command", "input"]
    words = ["user", "assistant", "tool", "text", "tool_use", "tool_result", "", 7, None, b"\x00"]

    def value(depth=0):
        shape = rng.randrange(3) if depth < 4 else 0
        if shape == 0:
            return rng.choice(words)
        items = [value(depth + 1) for _ in range(rng.randrange(5))]
        return items if shape == 1 else {rng.choice(keys): item for item in items}

    with afterlog.span("agent", kind="agent"):
        for _ in range(40):
            chat(value(), value(), tool_calls=value(), thinking=value())
            tool(rng.choice(["edit_file", "apply_patch", "bash"]), value(), value())
    for whole in (False, True):
        messages = store.transcript(all=whole).messages
        assert len(messages) >= 40 and all(type(message.text) is str for message in messages)
