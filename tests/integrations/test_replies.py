import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from integrations import model_server as mock

from afterlog.integrations.apis import ChatReply, MessagesReply, ResponsesReply
from afterlog.integrations.replies import ReplyReader

APIS = pytest.mark.parametrize(
    ("reply", "whole", "events"),
    [
        (ChatReply, mock.chat, mock.chat_events),
        (ResponsesReply, mock.response, mock.response_events),
        (MessagesReply, mock.message, mock.message_events),
    ],
)


def read(reply, chunks, stream=True):
    reader = ReplyReader(reply(), stream)
    for chunk in chunks:
        reader.feed(chunk)
    result = reader.result()
    return result.fields(), result.usage(), result.complete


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
