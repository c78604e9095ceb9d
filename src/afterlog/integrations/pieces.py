"""Storing the text of a reply while it streams, so that a kill keeps what had arrived."""

import re
from collections.abc import Iterator

from afterlog.model.lists import common_prefix_length
from afterlog.model.merge import PIECE
from afterlog.recording.span import Span
from afterlog.storage.content import INLINE_TEXT
from afterlog.storage.masking.masker import masker_for

_WORD = re.compile(r"[!#-~]*")
"""A run of the characters that a key may be made of."""
_HARMLESS_START = 7
"""The first few characters of a key do not give it away."""
_PIECE_CHARS = INLINE_TEXT - 100  # masking may lengthen it, and it must stay in its record


class PieceWriter:
    """Writes what is new in a span's growing texts. `model/merge.py` puts them together.

    A secret must not get past masking by being cut in two. So the whole text is masked before it
    is cut, pieces begin between words, and a long last word waits until it is whole.
    """

    def __init__(self, span: Span) -> None:
        self._span = span
        self._stored: dict[str, str] = {}

    def write(self, field: str, text: str) -> None:
        """Store the part of a field's text that is not yet stored."""
        if not (sink := self._span.sink) or not sink.privacy.content:
            return
        masker = masker_for(sink.privacy).for_store(sink.settings.store)
        text = masker.for_run(self._span.run).text(text)
        if len(text) - (last_word := _word_start(text, len(text))) > _HARMLESS_START:
            text = text[:last_word]
        stored, self._stored[field] = self._stored.get(field, ""), text
        # What has arrived since may show that something stored is the start of a secret.
        grew = text.startswith(stored)
        same = len(stored) if grew else common_prefix_length(stored, text)
        if same < len(text):
            for offset, piece in _pieces(text, _word_start(text, same)):
                self._span.set(**{PIECE: [field, offset, piece]})


def _pieces(text: str, start: int) -> Iterator[tuple[int, str]]:
    """Yield the text from `start` on, in short pieces, each with its offset."""
    while start < len(text):
        end = start + _PIECE_CHARS
        if end < len(text) and (word := _word_start(text, end)) > start:
            end = word
        yield start, text[start:end]
        start = end


def _word_start(text: str, end: int) -> int:
    """Return where the word that goes up to `end` begins, looking back by one piece at most."""
    word = _WORD.match(text[max(end - _PIECE_CHARS, 0) : end][::-1])
    return end - word.end() if word else end
