"""Streams that fail, are left early or are never read."""

import asyncio
import gc

import pytest
from integrations import model_server as mock
from integrations.apis import (
    CHAT,
    ERRORS,
    MESSAGES,
    assert_whole,
    only_span,
)
from integrations.model_server import HANG_UP, STALL

import afterlog


@pytest.mark.parametrize("how", ["hang up", "error event"])
def test_a_stream_that_fails_keeps_what_arrived(api, ask, server, store, how):
    failure = {"type": "error", "error": {"type": "overloaded", "message": "busy"}}
    server.answers = [api.cut(HANG_UP if how == "hang up" else failure)]
    with pytest.raises(ERRORS):
        ask(stream=True)
    span = only_span(store)
    assert (span.status, span.data["output"]) == ("error", mock.PIECES[0])
    assert ("peer closed" if how == "hang up" else "overloaded: busy") in span.error
    assert (
        (span.usage.input, span.usage.partial) == (5, True) if api is MESSAGES else not span.usage
    )


def test_a_stream_left_after_break(api, server, store):
    server.answers = [api.cut(STALL)]
    stream = api.resource(server).create(**api.request, stream=True)
    assert only_span(store).status == "running"
    for event in stream:
        if mock.PIECES[0] in repr(event):
            break
    span = only_span(store)
    assert (span.status, span.data["output"]) == ("cancelled", mock.PIECES[0])
    stream.close()
    assert only_span(store) == span


def test_an_async_stream_left_after_break_or_cancelled(api, server, store):
    server.answers = [api.cut(STALL)]

    async def read(leave):
        async for event in await api.resource(server, sync=False).create(
            **api.request, stream=True
        ):
            if mock.PIECES[0] in repr(event) and leave():
                break

    for leave in (lambda: True, lambda: not asyncio.current_task().cancel()):
        try:
            asyncio.run(read(leave))
        except asyncio.CancelledError:
            assert only_span(store).error == "CancelledError"
        span = only_span(store)
        assert (span.status, span.data["output"]) == ("cancelled", mock.PIECES[0])


def test_reading_adds_no_generator_for_the_event_loop_to_close(server, instrument):
    api = MESSAGES
    server.answers = [api.cut(STALL)]

    async def generators():
        stream = await api.resource(server, sync=False).create(**api.request, stream=True)
        await anext(stream)
        names = sorted(one.__qualname__ for one in asyncio.get_running_loop()._asyncgens)
        await stream.close()
        return names

    plain = asyncio.run(generators())
    instrument()
    assert asyncio.run(generators()) == plain != []


def test_a_stream_that_is_read_on_after_a_break(api, server, store):
    server.answers = [api.events()]
    stream = api.resource(server).create(**api.request, stream=True)
    next(iter(stream))
    with afterlog.span("between") as between:
        list(stream)
    call, other = sorted(
        (store.trace(r.id, content=True).root for r in store.runs()), key=lambda s: s.start_us
    )
    assert_whole(call)
    assert other.id == between.id
    assert call.end_us >= other.start_us


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_stream_that_is_never_read(server, store, instrument):
    instrument()
    server.answers = [[STALL]]
    CHAT.resource(server).create(**CHAT.request, stream=True)
    gc.collect()
    assert only_span(store).status == "cancelled"


def test_two_runs_of_one_stream_do_not_differ(api, ask, server, store):
    server.answers = [api.events()]
    ask(stream=True), ask(stream=True)
    assert store.diff(*(run.id for run in store.runs())).first_divergence is None
