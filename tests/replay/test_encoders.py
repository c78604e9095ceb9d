"""Encoding a stored reply and decoding it again gives that reply, for every API."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from integrations import model_server as mock
from integrations import other_replies as other

from afterlog.formats.model_apis.encoders.base import StoredReply
from afterlog.formats.model_apis.encoders.response import encode_error, encode_reply
from afterlog.formats.model_apis.reader import ReplyReader, error_message
from afterlog.formats.model_apis.routes import read_request

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
PROMPT = {"model": "m", "prompt": "Hi"}
GEMINI = {"contents": [{"parts": [{"text": "Hi"}]}]}
USAGE = {"prompt_tokens": 3, "completion_tokens": 4}


def completion(tool):
    choices = [{"index": 0, "text": mock.TEXT, "finish_reason": "stop"}]
    return {"id": "cmpl-1", "model": "m", "choices": choices, "usage": USAGE}


def generated(tool):
    return other.ollama() | {"message": None, "response": mock.TEXT}


def by_flag(path, body):
    return (path, body | {"stream": False}), (path, body | {"stream": True})


def by_path(plain, streamed, body):
    return (plain, body), (streamed, body)


def on_google(start, query, body):
    return by_path(f"{start}:generateContent", f"{start}:streamGenerateContent{query}", body)


CLAUDE = {"anthropic_version": "1", "messages": CHAT["messages"]}
APIS = {
    "chat": (mock.chat, *by_flag("/v1/chat/completions", CHAT)),
    "responses": (mock.response, *by_flag("/v1/responses", {"model": "m", "input": "Hi"})),
    "messages": (mock.message, *by_flag("/v1/messages", CHAT)),
    "completions": (completion, *by_flag("/v1/completions", PROMPT)),
    "ollama": (other.ollama, *by_flag("/api/chat", CHAT)),
    "generate": (generated, *by_flag("/api/generate", PROMPT)),
    "gemini": (other.gemini, *on_google("/models/m", "?alt=sse", GEMINI)),
    "gemini-array": (other.gemini, *on_google("/models/m", "", GEMINI)),
    "code-assist": (
        other.gemini,
        *on_google("/v1internal", "?alt=sse", {"model": "m", "request": GEMINI}),
    ),
    "converse": (other.converse, *by_path("/model/m/converse", "/model/m/converse-stream", CHAT)),
    "invoke": (
        mock.message,
        *by_path("/model/m/invoke", "/model/m/invoke-with-response-stream", CLAUDE),
    ),
}
EACH_API = pytest.mark.parametrize("api", APIS)
TEXTS = st.text(st.characters(codec="utf-8") | st.sampled_from('\n\r "\\\u2028'), min_size=1)


def request_for(api, stream):
    path, body = APIS[api][1 + stream]
    return read_request("POST", f"https://host{path}", {}, json.dumps(body).encode())


def decode(request, body, headers=()):
    reader = ReplyReader(request, dict(headers))
    reader.feed(body)
    reader.finish()
    return reader.reply.fields(reader.bill()), reader.bill().usage, reader.reply.error


def filled(value, text, city):
    """The mock's reply, with other words and other arguments for its tool."""
    if value == other.CITY or value == "".join(mock.ARGUMENTS):
        return {"city": city} if value == other.CITY else json.dumps({"city": city})
    if type(value) is dict:
        return {key: filled(item, text, city) for key, item in value.items()}
    if type(value) is list:
        return [filled(item, text, city) for item in value]
    return text if value == mock.TEXT else value


@EACH_API
@settings(max_examples=20)
@given(text=TEXTS, city=TEXTS, tool=st.booleans(), stream=st.booleans())
def test_a_reply_is_decoded_as_it_was_stored(api, text, city, tool, stream):
    body = json.dumps(filled(APIS[api][0](tool=tool), text, city)).encode()
    fields, usage, _ = stored = decode(request_for(api, False), body)
    assert usage and json.dumps(text) in json.dumps(fields["output"])
    answer = encode_reply(request := request_for(api, stream), StoredReply.from_fields(fields))
    assert decode(request, answer.body, answer.headers) == stored


@EACH_API
def test_a_reply_that_broke_off_does_so_again(api):
    request = request_for(api, True)
    fields, *_ = decode(request_for(api, False), json.dumps(APIS[api][0](tool=False)).encode())
    answer = encode_reply(request, StoredReply.from_fields(fields, "overloaded_error: Busy"))
    again, _, error = decode(request, answer.body)
    assert again["output"] == mock.TEXT and "Busy" in error and "finish_reason" not in again


@EACH_API
def test_an_error_keeps_its_words(api):
    answer = encode_error(request_for(api, False), 429, "rate_limit: Slow: down")
    assert answer.status == 429 and error_message(answer.body).endswith("Slow: down")
