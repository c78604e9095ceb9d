import asyncio
import sys

import pytest
from integrations.apis import (
    CHAT,
    MESSAGES,
    RESPONSES,
)
from integrations.model_server import ModelServer

import afterlog
from afterlog.recording import sink


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


@pytest.fixture
def instrument(monkeypatch):
    """`afterlog.instrument`, undone after the test, which must not have lost a record."""
    monkeypatch.setattr(sink, "_warned", said := set())
    made = []

    def call(*also):
        if sys.version_info >= (3, 15) and {"openai-agents", "langchain", "langgraph"} & set(also):
            pytest.importorskip("openinference", reason="it does not install on Python 3.15")
        made.append(afterlog.instrument(*also))
        return made[-1]

    yield call
    for instrumentation in made:
        instrumentation.undo()
    assert not said


@pytest.fixture(params=[CHAT, RESPONSES, MESSAGES], ids=lambda api: api.path)
def api(request, instrument):
    instrument()
    return request.param


@pytest.fixture(params=[True, False], ids=["sync", "async"])
def ask(request, api, server):
    """Makes a call and reads all of its reply."""

    async def ask_async(client, **more):
        reply = await api.resource(server, sync=False, **client).create(**api.request, **more)
        return [event async for event in reply] if more.get("stream") else reply

    def ask(client=(), **more):
        if not request.param:
            return asyncio.run(ask_async(dict(client), **more))
        reply = api.resource(server, **dict(client)).create(**api.request, **more)
        return list(reply) if more.get("stream") else reply

    return ask
