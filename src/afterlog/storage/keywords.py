"""Finding any of many short byte strings in one pass, with Hyperscan."""

from collections.abc import Collection, Sequence

import hyperscan

Hit = tuple[int, int]
"""The offset in the text at which a keyword ends, and the index of that keyword."""


class Keywords:
    """A fixed list of keywords, none of them empty or holding a NUL byte.

    It is safe to use from any thread, from a signal handler and after a fork. The keywords that
    are also in `any_case` match in upper and lower case.
    """

    def __init__(self, keywords: Sequence[bytes], any_case: Collection[bytes] = ()) -> None:
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=list(keywords),
            ids=list(range(len(keywords))),
            flags=[hyperscan.HS_FLAG_CASELESS if word in any_case else 0 for word in keywords],
            literal=True,
        )
        # A scan needs scratch space to itself. Taking one from a list needs no lock.
        self._idle: list[hyperscan.Scratch] = []

    def find(self, text: bytes) -> list[Hit]:
        """Return every occurrence of every keyword, overlapping ones included."""
        try:
            scratch = self._idle.pop()
        except IndexError:
            scratch = hyperscan.Scratch(self._database)
        hits: list[Hit] = []
        self._database.scan(text, _collect, 0, hits, scratch)
        self._idle.append(scratch)
        return hits


def _collect(index: int, start: int, end: int, flags: int, hits: object) -> None:
    hits.append((end, index))  # type: ignore[attr-defined]
