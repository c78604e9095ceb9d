"""Putting the instrumentation in and taking it out, without harm to the program."""

import subprocess

import httpx2
import openai
import pytest
import urllib3
from integrations import model_server as mock
from integrations.apis import CHAT, MESSAGES, QUESTION, SYSTEM, assert_whole, only_span
from integrations.model_server import STALL, TEXT, Refusal
from support import python

import afterlog
from afterlog.integrations import exchange


def test_other_endpoints_are_left_alone(server, store, instrument):
    instrument()
    server.answers = [{"input_tokens": 3}]
    assert MESSAGES.resource(server).count_tokens(model="m", messages=QUESTION).input_tokens == 3
    assert store.runs() == []


def test_twice_and_undone(server, store, tmp_path):
    server.answers = [mock.chat()]
    resource = CHAT.resource(server)
    owners = (httpx2.Client, urllib3.HTTPResponse, openai.Stream)
    before = [list(map(id, vars(owner).values())) for owner in owners]
    with afterlog.instrument():
        with afterlog.instrument(), afterlog.OFF.instrument():
            resource.create(**CHAT.request)
        with afterlog.Recorder(tmp_path / "other").instrument():
            resource.create(**CHAT.request)
        resource.create(**CHAT.request)
    resource.create(**CHAT.request)
    assert [list(map(id, vars(owner).values())) for owner in owners] == before
    assert [run.spans for run in store.runs()] == [1, 1]
    with afterlog.Store(tmp_path / "other") as other:
        assert_whole(only_span(other))


def test_another_tools_patch_survives_undo(server, store, monkeypatch):
    server.answers, seen = [mock.chat()], []
    owner = httpx2.Client
    monkeypatch.setattr(owner, "_send_single_request", owner._send_single_request)
    with afterlog.instrument():
        ours = owner._send_single_request
        owner._send_single_request = lambda *args, **kwargs: seen.append(1) or ours(*args, **kwargs)
    CHAT.resource(server).create(**CHAT.request)
    with afterlog.instrument():
        CHAT.resource(server).create(**CHAT.request)
    assert (len(seen), [run.spans for run in store.runs()]) == (2, [1])


@pytest.mark.parametrize("broken", ["ModelCall", "to_json_fields", "ReplyReader", "PieceWriter"])
def test_our_faults_do_not_reach_the_program(server, monkeypatch, broken):
    monkeypatch.setattr(exchange, broken, None)
    server.answers = [Refusal(429), mock.chat(), mock.chat_events()]
    resource = CHAT.resource(server)
    with afterlog.instrument():
        assert resource.create(**CHAT.request).choices[0].message.content == TEXT
        assert len(list(resource.create(**CHAT.request, stream=True))) == 4
    assert afterlog.current().sink.dropped


def test_a_library_imported_later_and_a_kill_mid_stream(server, store):
    server.answers = [MESSAGES.cut(0.02, mock.message_events()[4], STALL)]
    code = f"""
        import os, sys
        afterlog.instrument()
        assert not {{"openai", "anthropic", "httpx2", "opentelemetry"}} & set(sys.modules)
        sys.modules["afterlog.integrations.exchange"].SAVE_EVERY_NS = 1
        import anthropic
        assert type(anthropic._base_client.__loader__) is type(anthropic.__loader__)
        client = anthropic.Anthropic(base_url="{server.url}", api_key="none")
        with client.messages.stream(**{MESSAGES.request}) as stream:
            next(stream.text_stream), next(stream.text_stream)
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run(python(code)).returncode == -9
    span = only_span(store)
    assert (span.status, span.data["input"]) == ("crashed", [SYSTEM, *QUESTION])
    assert (span.usage.cache_read, span.usage.partial) == (1000, True)
    assert span.data["output"] == TEXT


def test_a_library_imported_after_undo_is_not_patched():
    code = """
        import sys, types
        assert not {"wrapt", "afterlog.integrations"} & set(sys.modules)
        afterlog.instrument().undo()
        import httpx2
        assert type(vars(httpx2.Client)["_send_single_request"]) is types.FunctionType
    """
    subprocess.run(python(code), check=True)
