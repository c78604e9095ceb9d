import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from integrations import model_server as mock

from afterlog.formats.model_apis.reader import ReplyReader
from afterlog.formats.model_apis.routes import read_request

APIS = pytest.mark.parametrize(
    ("reply", "whole", "events"),
    [
        ("/chat/completions", mock.chat, mock.chat_events),
        ("/responses", mock.response, mock.response_events),
        ("/v1/messages", mock.message, mock.message_events),
    ],
)


def read(reply, chunks, stream=True):
    body = json.dumps({"model": "m", "messages": [], "input": [], "stream": stream}).encode()
    reader = ReplyReader(read_request("POST", f"http://localhost{reply}", {}, body), {})
    for chunk in chunks:
        reader.feed(chunk)
    reader.finish()
    return reader.reply.fields(reader.bill()), reader.bill(), reader.reply.complete


@APIS
@given(
    size=st.integers(1, 300), ending=st.sampled_from([b"\n", b"\r\n", b"\r"]), tool=st.booleans()
)
def test_a_stream_cut_anywhere_reads_as_the_whole_reply(reply, whole, events, size, ending, tool):
    data = b": comment\n\n".join(map(mock.encode, events(tool=tool))).replace(b"\n", ending)
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    assert read(reply, chunks) == read(reply, [json.dumps(whole(tool=tool)).encode()], False)


@APIS
def test_a_bad_event_costs_only_itself(reply, whole, events):
    bad = b'data: {"cut\n\ndata: [1]\n\ndata: \xff\n\ndata: {"type": "content_block_delta"}\n\n'
    chunks = [mock.encode(event) for event in events()]
    assert read(reply, [bad + chunk for chunk in chunks]) == read(reply, chunks)
