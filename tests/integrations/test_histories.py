"""Requests that repeat the messages of earlier ones."""

import gc
import json
import tracemalloc
from contextlib import nullcontext
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import stored_bytes

import afterlog
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations import histories
from afterlog.integrations.exchange import Exchanges
from afterlog.recording.recorder import AMBIENT
from afterlog.storage.content import ContentWriter
from afterlog.storage.masking.masker import Masker

SECRET = "h7Tq9zLp" + "W4vXk2"


def as_messages(texts):
    return [{"role": "user", "content": text} for text in texts]


def send(exchanges, texts):
    body = json.dumps({"model": "m", "messages": as_messages(texts)}).encode()
    request = read_request("POST", "http://localhost/chat/completions", {}, body)
    exchanges.begin(request, AMBIENT).on_end()


def inputs(trace):
    return [span.data["input"] for span in trace.spans[1:]]


TEXTS = st.sampled_from(["a", "b", "c " * 400, "long " * 300, "ghp_" + "a1B2c3" * 6, "\ud800"])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 9), st.lists(TEXTS, min_size=1, max_size=4)), min_size=2))
def test_each_request_is_stored_as_it_would_be_alone(store, edits):
    texts, requests, exchanges = [], [], Exchanges()
    with afterlog.span("chat") as chat:
        for kept, added in edits:
            requests.append(texts := texts[:kept] + added)
            send(exchanges, texts)
    with afterlog.span("alone") as alone:
        for texts in requests:
            send(Exchanges(), texts)
    for content in (False, True):
        expected = inputs(store.trace(alone.run, content=content))
        assert inputs(store.trace(chat.run, content=content)) == expected


ONE_RUN_OR_MANY = pytest.mark.parametrize("around", [afterlog.span, nullcontext])


@ONE_RUN_OR_MANY
def test_a_message_is_masked_about_once_however_long_the_chat(around):
    exchanges, texts = Exchanges(), ["Where is the password kept?"]
    counting = patch.object(Masker, "text", autospec=True, side_effect=Masker.text)
    with counting as mask, around("chat"):
        for turn in range(30):
            send(exchanges, texts := [*texts, f"turn {turn}"])
    assert 0 < [call.args[1] for call in mask.call_args_list].count("turn 3") <= 2


@ONE_RUN_OR_MANY
@pytest.mark.parametrize("first_request", [2, 4])
def test_a_secret_that_another_message_gives_away_is_masked(store_path, around, first_request):
    exchanges, texts = Exchanges(), ["Hi", "Hello", f"Try {SECRET}", f"DB_PASSWORD={SECRET}"]
    with around("chat"):
        send(exchanges, texts[:first_request])
        for _ in range(3):
            send(exchanges, texts)
            texts.append(f"So it is {SECRET}")
    with afterlog.span("the next turn"):
        send(exchanges, [*texts, f"Again {SECRET}"])
    assert b"Again" in stored_bytes(store_path) and SECRET.encode() not in stored_bytes(store_path)


def test_messages_whose_write_failed_are_stored_with_the_next_call(store):
    exchanges, texts = Exchanges(), [f"{number} " * 1000 for number in range(3)]
    with afterlog.span("chat"):
        send(exchanges, texts[:1])
        with patch.object(ContentWriter, "save", side_effect=OSError("The disk is full")):
            send(exchanges, texts[:2])
        send(exchanges, texts)
    stored = [span.data.get("input") for span in store.trace(content=True).spans]
    assert as_messages(texts) in stored


def test_large_requests_are_not_all_kept_in_memory(monkeypatch):
    monkeypatch.setattr(histories, "_MOST_BYTES", 1_000_000)
    exchanges = Exchanges()
    send(exchanges, ["a " * 100_000])
    tracemalloc.start()
    for number in range(20):
        send(exchanges, [f"{number % 10} " * 100_000 + str(number)])
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_500_000
