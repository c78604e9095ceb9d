"""Skimming stored lines for a phrase without folding them, which costs more than reading them.

An anchor is the few characters of the phrase that are rarest in the store. It is short, so that
every way to spell it can be looked for in one pass.
"""

from collections.abc import Callable

from afterlog.index import encoded
from afterlog.model.phrase import Phrase
from afterlog.storage.keywords import Keywords

_MOST_SPELLINGS = 32
_MOST_TRIED = 32
_LONGEST = 16
_LEAST_SAMPLE, _MOST_SAMPLE = 8 * 1024, 32 * 1024
_BYTES_PER_PAUSE = 16
_PAUSES_PER_LINE = 100
_GLANCE = 4
_OTHER_GAPS = (b"\\", b"  ", b" \\")

Find = Callable[[bytes], list[tuple[int, int]]]


class Anchors:
    def __init__(self, phrase: Phrase) -> None:
        self._wanted = " ".join(phrase.words)
        self._finders: dict[frozenset[str], Find | None] = {}

    def skim(self, text: bytes, odd: str) -> bytes:
        """At least those lines that hold the phrase. `odd` is the text's `oddities`."""
        unsure = encoded.disguised(odd, self._wanted)
        if unsure not in self._finders and len(text) >= _LEAST_SAMPLE:
            self._finders[unsure] = self._finder(unsure, text[:_MOST_SAMPLE].lower())
        if not (find := self._finders.get(unsure)):
            return text
        kept, end = [], 0
        for at in sorted(hit_end - 1 for hit_end, _ in find(text)):
            if at >= end:
                start, end = text.rfind(b"\n", 0, at) + 1, text.find(b"\n", at) + 1 or len(text)
                kept.append(text[start:end])
        return b"".join(kept)

    def _finder(self, unsure: frozenset[str], sample: bytes) -> Find | None:
        """None if every anchor is too common to be of use."""

        def cost(spellings: list[bytes]) -> int:
            """The finder pauses wherever it meets the first few bytes, and a hit costs a line."""
            glance = spellings[0][: min(_GLANCE, *map(len, spellings))]
            return sample.count(glance) + sample.count(spellings[0]) * _PAUSES_PER_LINE

        starts = [at for at, char in enumerate(self._wanted) if char != " " and char not in unsure]
        some = (_spellings(self._wanted[at : at + _LONGEST], unsure) for at in starts[:_MOST_TRIED])
        best = min(some, key=cost, default=None)
        return (
            Keywords(best).find if best and cost(best) <= len(sample) // _BYTES_PER_PAUSE else None
        )


def _spellings(text: str, unsure: frozenset[str]) -> list[bytes]:
    """Whatever holds the text holds one of these. The first is the plain one."""
    whole, cut = [b""], list[bytes]()
    for char in text:
        plain = encoded.spelled_text(char)
        longer = [one + case for one in whole for case in dict.fromkeys([plain, plain.upper()])]
        gaps = [one + gap for one in whole for gap in _OTHER_GAPS] if char == " " else []
        if char in unsure or len(longer) + len(gaps) + len(cut) > _MOST_SPELLINGS:
            break
        whole, cut = longer, cut + gaps
    return whole + cut
