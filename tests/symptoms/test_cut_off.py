"""`cut-off` on imported sessions and OpenTelemetry traces."""

import json

import pytest
from formats.test_otlp import request, span
from importing.transcripts import Claude, Codex, uuid7


def symptoms(store):
    return [(found.symptom, found.message) for found in store.why().symptoms]


@pytest.mark.parametrize("content", [True, False])
def test_a_truncated_reply_is_a_symptom_and_lost_time(store, toml, content):
    toml(f"[mask]\ncontent = {str(content).lower()}")
    thought = {"type": "thinking", "thinking": "Hm."}
    claude = Claude(cwd=".").user(0, "Plan it").reply(90, "m1", thought, "max_tokens", output=8000)
    store.import_files(claude.reply(100, "m2", "A plan.", "end_turn").save())
    message = "A reply was cut off at the token limit (`max_tokens`), after 1m30s and 8.0k output"
    assert symptoms(store) == [("cut-off", f"{message} tokens.")]
    (cause,) = store.report().failures
    assert (cause.cause, cause.lost_us) == ("reply cut off at the token limit", 90e6)


def test_a_turn_that_died_of_a_usage_limit_shows_though_the_session_went_on(store):
    limit = "You've hit your limit · resets 3pm"
    claude = Claude().user(0, "Plan it")
    claude.reply(1, "m1", limit, "stop_sequence", model="<synthetic>", isApiErrorMessage=True)
    store.import_files(claude.user(900, "Go on").reply(901, "m2", "Done.", "end_turn").save())
    assert symptoms(store) == [("cut-off", f"A turn died in a model call: {limit}.")]
    assert [cause.cause for cause in store.report().failures] == ["usage limit"]


def test_a_codex_turn_that_died_is_cut_off(store):
    codex = Codex().turn(1, uuid7(11), "Plan it")
    codex.event(2, "task_complete", error={"message": "You've hit your usage limit."})
    store.import_files(codex.turn(9, uuid7(12), "Go on").answer(10).save())
    assert [name for name, _ in symptoms(store)] == ["cut-off"]


def test_a_retry_that_worked_is_not_cut_off(store):
    claude = Claude().user(0, "Plan it").retry(1, 100).reply(9, "m1", "Done.", "end_turn")
    store.import_files(claude.save())
    assert symptoms(store) == []


def messages(reason):
    parts = [{"type": "text", "content": "a" * 900}] * 3
    return json.dumps([{"role": "assistant", "parts": parts, "finish_reason": reason}] * 2)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("gen_ai.response.finish_reasons", "MAX_TOKENS", "cut off"),
        ("gen_ai.completion.0.finish_reason", "length", "cut off"),
        ("llm.finish_reason", "FinishReason.SAFETY", "content filter"),
        ("ai.response.finishReason", "content-filter", "content filter"),
        ("gen_ai.output.messages", messages("length"), "cut off"),
        ("gen_ai.output.messages", messages("stop"), None),
    ],
    ids=lambda value: str(value)[:35],
)
def test_opentelemetry_finish_reasons(store, tmp_path, key, value, words):
    path = tmp_path / "trace.json"
    path.write_text(request(span(1, None, {"gen_ai.operation.name": "chat", key: value})))
    store.import_files(path)
    assert [words in message for _, message in symptoms(store)] == ([True] if words else [])


def test_the_public_session_with_a_reply_of_8000_tokens(corpus, store):
    store.import_files(corpus / "claude-code" / "long-2.1.92")
    assert any("8.0k output tokens" in message for _, message in symptoms(store))
    (cause,) = (cause for cause in store.report().failures if "cut off" in cause.cause)
    assert cause.lost_us > 60e6
