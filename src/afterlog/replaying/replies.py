"""A recorded reply as it is served: with this run's paths and ids, and only if it is whole."""

import re
from collections.abc import Callable
from typing import Any

from afterlog.analysis.chance import chance_values, with_chance_values
from afterlog.formats.model_apis.answer import Answer
from afterlog.formats.model_apis.encoders.base import StoredReply
from afterlog.formats.model_apis.encoders.response import encode_error, encode_reply
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.model.values import NOT_STORED, is_ref
from afterlog.replaying.conversations import MASKED, Conversation, Entry
from afterlog.replaying.folders import Move
from afterlog.replaying.recording import RecordedCall

_CUT = re.compile(r"\[cut: (?:[\d,]+ bytes of|a \w+ of over|deeper than|holds itself)[^\]]*\]")
_HTTP_ERROR = re.compile(r"HTTP (\d{3}): (.*)", re.DOTALL)
_SIGNED_TYPES = ("thinking", "redacted_thinking", "reasoning")


class NotWholeError(Exception):
    """A recorded value cannot be served. The message says why, after the words "its reply"."""


class Replies:
    """Serves recorded values.

    A tool hands out another random id each time, and a recorded reply cites the old one. So the ids
    in each request are paired with the recorded ones, and later replies get the new.

    Attributes:
        old_ids: The recorded id for each new one.
    """

    def __init__(self, move: Move) -> None:
        self.old_ids: dict[str, str] = {}
        self._new_ids: dict[str, str] = {}
        self._move = move
        self._paired: set[tuple[Entry, Entry]] = set()

    def learn_ids(self, recorded: Conversation, request: Conversation) -> None:
        """Pair the random ids of a request with those of the call that it matches."""
        setup = {entry.text: entry for entry in request.setup}
        pairs = [(old, setup.get(old.text, old)) for old in recorded.setup]
        for old, new in (*pairs, *zip(recorded.turns, request.turns, strict=True)):
            if old is not new and (old, new) not in self._paired:
                self._paired.add((old, new))
                self._pair(old, new)

    def _pair(self, old: Entry, new: Entry) -> None:
        before, after = chance_values(old.exact), chance_values(new.exact)
        if len(before) == len(after) and (old.text == new.text or len(before) == 1):
            kept = set(before) & set(after)  # an id that only moved still names the same thing
            for pair in zip(before, after, strict=True):
                if kept.isdisjoint(pair):
                    self._new_ids[pair[0]], self.old_ids[pair[1]] = pair[::-1]

    def answer(self, call: RecordedCall, request: ModelRequest) -> Answer:
        """Return what a recorded call got, in the form that a request asks for.

        Raises:
            NotWholeError: The recording does not have all of it.
            UnsafeFolderError: Its paths cannot be rewritten.
        """
        span, data = call.span, call.span.data
        if span.is_open:
            raise NotWholeError("had not come when the recording ended")
        error = None if span.status == "ok" else data.get("full_error") or span.error or span.status
        if error and (refusal := _HTTP_ERROR.fullmatch(error)):
            return encode_error(request, int(refusal[1]), refusal[2])
        if error and not call.has_response:
            return encode_error(request, 502, error)._replace(failure=error)
        reply = StoredReply.from_fields(self.value(data, "output", "reply_details"), error)
        if request.api.name == "embeddings" and "body" not in reply.details:
            raise NotWholeError("was too large to be stored")
        return encode_reply(request, reply)

    def value(self, data: dict[str, Any], *keys: str) -> dict[str, Any]:
        """Return a span's data with some fields made ready to serve. It raises as `answer` does."""
        return data | {key: _served(data[key], self._rewritten) for key in keys if key in data}

    def _rewritten(self, text: str) -> str:
        return with_chance_values(self._move.rewrite(text), self._new_ids)


def _served(value: Any, rewrite: Callable[[str], str]) -> Any:
    """Check that a value is whole, and rewrite its texts. Reasoning is signed, so it is kept."""
    if is_ref(value) or value == NOT_STORED:
        raise NotWholeError("is missing from the store")
    if type(value) is str:
        if marker := MASKED.search(value) or _CUT.search(value):
            raise NotWholeError(f"was stored with {marker[0]} in place of a value")
        return rewrite(value)
    if type(value) is dict:
        if value.get("type") in _SIGNED_TYPES or "reasoningText" in value:
            rewrite = str
        return {_served(key, rewrite): _served(item, rewrite) for key, item in value.items()}
    return [_served(item, rewrite) for item in value] if type(value) is list else value
