"""The three model APIs, and how to call each with its vendor's client."""

import asyncio
import ssl
from dataclasses import dataclass

import anthropic
import httpx2
import openai
import pytest
from integrations import model_server as mock
from integrations.model_server import TEXT

KEY = "plain" + "looking-credential"
QUESTION = [{"role": "user", "content": "Hi"}]
SYSTEM = {"role": "system", "content": "Be brief."}
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, but the default is slow to load
ERRORS = (openai.APIError, anthropic.APIError)
STREAM = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
SYNC = pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])


@dataclass
class Api:
    library: object
    path: str
    request: dict
    whole: object
    events: object
    tool_call: dict
    parse_as: str

    def client(self, server, *, sync=True, **options):
        name = "OpenAI" if self.library is openai else "Anthropic"
        options.setdefault(
            "http_client", (httpx2.Client if sync else httpx2.AsyncClient)(verify=TLS)
        )
        make = getattr(self.library, name if sync else f"Async{name}")
        return make(base_url=server.url, **{"api_key": KEY} | options)

    def resource(self, server, **options):
        found = self.client(server, **options)
        for name in self.path.split("."):
            found = getattr(found, name)
        return found

    def cut(self, *rest):
        """The events as far as the first piece of text, and then `rest`."""
        events = self.events()
        first = next(i for i, event in enumerate(events) if mock.PIECES[0] in str(event))
        return [*events[: first + 1], *rest]


CHAT = Api(
    *(openai, "chat.completions", {"model": "m", "messages": [SYSTEM, *QUESTION]}),
    *(mock.chat, mock.chat_events, mock.CHAT_CALL, "response_format"),
)
RESPONSES = Api(
    *(openai, "responses", {"model": "m", "instructions": "Be brief.", "input": "Hi"}),
    *(mock.response, mock.response_events, mock.RESPONSE_CALL, "text_format"),
)
MESSAGES = Api(
    anthropic,
    "messages",
    {"model": "m", "max_tokens": 99, "system": "Be brief.", "messages": QUESTION},
    *(mock.message, mock.message_events, mock.MESSAGE_CALL, "output_format"),
)


def consume(ask, sync, stream):
    """Makes a call, and returns its reply or its chunks."""

    async def ask_async():
        reply = await ask()
        return [chunk async for chunk in reply] if stream else reply

    if sync:
        return list(ask()) if stream else ask()
    return asyncio.run(ask_async())


def assert_call(span, api, tokens):
    assert (span.kind, span.status, span.data["api"]) == ("model", "ok", api)
    assert (span.data["output"], span.usage.total, span.usage.output) == (TEXT, tokens, 40)
    assert "Hi" in str(span.data["input"]) and not span.usage.partial


def only_span(store):
    (span,) = store.trace(content=True).spans
    return span


def assert_whole(span, text=TEXT):
    assert (span.kind, span.status, span.error) == ("model", "ok", None)
    assert (span.data["input"], span.data["output"]) == ([SYSTEM, *QUESTION], text)
    assert span.model.endswith("-0807")
    usage = span.usage
    assert (usage.input, usage.cache_read, usage.cache_write, usage.output) == (5, 1000, 100, 40)
    assert usage.cache_write_1h == (60 if span.data["api"] == "messages" else None)
    assert not usage.partial
