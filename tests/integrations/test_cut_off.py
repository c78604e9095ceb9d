"""`cut-off` on the replies that the vendors' clients get."""

import openai
import pytest
from integrations import model_server as mock
from integrations.apis import CHAT, MESSAGES, RESPONSES

import afterlog

REFUSAL = {"role": "assistant", "content": None, "refusal": "I can't help with that."}


def incomplete(reason):
    return mock.response() | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def response_with(part):
    whole = mock.response()
    return whole | {"output": [whole["output"][0] | {"content": [part]}]}


@pytest.mark.parametrize(
    ("api", "answer", "words"),
    [
        (CHAT, mock.chat(reason="length"), "cut off at the token limit (`length`)"),
        (CHAT, mock.chat(reason="content_filter"), "stopped by a content filter"),
        (
            CHAT,
            mock.chat() | {"choices": [{"message": REFUSAL, "finish_reason": "stop"}]},
            "refused",
        ),
        (RESPONSES, incomplete("max_output_tokens"), "cut off"),
        (RESPONSES, response_with({"type": "refusal", "refusal": "No."}), "refused"),
        (MESSAGES, mock.message() | {"stop_reason": "max_tokens"}, "and 40 output tokens"),
        (MESSAGES, mock.message() | {"stop_reason": "refusal"}, "refused"),
    ],
)
def test_a_reply_that_was_cut_off_is_a_symptom(instrument, server, store, api, answer, words):
    instrument()
    server.answers = [api.whole(), answer]
    api.resource(server).create(**api.request)
    assert store.why().symptoms == []
    api.resource(server).create(**api.request)
    (found,) = store.why().symptoms
    assert found.symptom == "cut-off" and words in found.message
    assert len(store.report().failures) == 1


def test_a_request_for_one_token_is_meant_to_be_cut_off(instrument, server, store):
    instrument()
    server.answers = [mock.chat(reason="length")]
    CHAT.resource(server).create(**CHAT.request, max_tokens=1)
    assert store.why().symptoms == []


def test_an_agent_that_dies_of_a_rate_limit_was_cut_off(instrument, server, store):
    instrument()
    server.answers = [mock.Refusal(429)]
    with pytest.raises(openai.RateLimitError), afterlog.span("task", kind="agent"):
        CHAT.resource(server, max_retries=0).create(**CHAT.request)
    assert [found.symptom for found in store.why().symptoms] == ["failed", "cut-off"]
