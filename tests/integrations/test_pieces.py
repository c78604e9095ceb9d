"""What is on disk while a reply is still streaming."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from integrations import model_server as mock
from support import stored_bytes

import afterlog
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations import exchange as exchanges

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


@pytest.fixture(autouse=True)
def save_each_chunk(monkeypatch):
    monkeypatch.setattr(exchanges, "SAVE_EVERY_NS", -1)


def stream(*texts, field="content"):
    body = json.dumps({"model": "m", "messages": [], "stream": True}).encode()
    request = read_request("POST", "http://localhost/chat/completions", {}, body)
    exchange = exchanges.Exchanges().begin(request, afterlog.Recorder())
    exchange.on_response(200, {})
    for text in texts:
        exchange.on_chunk(mock.encode({"choices": [{"delta": {field: text}}]}))
    return exchange


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(["one", " ", "\r\n", "天气", "x" * 1500, "so it goes " * 200])))
def test_the_pieces_add_up_to_what_had_arrived(store, texts):
    stream(*texts, " end")
    assert store.trace().root.data["output"] == "".join(texts) + " end"


def test_the_end_replaces_the_pieces(store):
    exchange = stream("Let me", " see.", field="reasoning_content")
    assert store.trace().root.data["thinking"] == "Let me see."
    exchange.on_end()
    data = store.trace().root.data
    assert data["output"][0]["reasoning_content"] == "Let me see."
    assert not data.keys() & {"thinking", "streamed_piece"}


def test_each_word_is_stored_about_once(store_path):
    stream(*(f"word{number} " * 20 for number in range(100)))
    assert stored_bytes(store_path).count(b"word7 ") == 20


@pytest.mark.parametrize("size", [1, 5, 23])
def test_a_secret_that_arrives_in_parts_is_masked(store, store_path, size):
    text = f"Use {TOKEN} and then rest."
    stream(*(text[at : at + size] for at in range(0, len(text), size)))
    stored = stored_bytes(store_path).decode()
    assert not any(TOKEN[at : at + 8] in stored for at in range(len(TOKEN) - 7))
    output = store.trace().root.data["output"]
    assert output.startswith("Use [") and output.endswith("] and then rest.")


def test_no_piece_is_stored_with_content_off(store, store_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    stream("Private ", "words ")
    assert "ttft_ms" in store.trace().root.data and b"Private" not in stored_bytes(store_path)
