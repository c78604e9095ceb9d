"""Adding up many runs for a report, from what the index has kept of each page."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

import zstandard
from msgspec import msgpack
from msgspec.structs import replace

from afterlog.analysis.report.digest import Digest
from afterlog.analysis.report.sums import Question, Sums
from afterlog.index.base import Index
from afterlog.model.ids import hash_text as fingerprint
from afterlog.model.rows import RunFilter
from afterlog.operations.pages import Page, covering, parts

T = TypeVar("T")

_PAGES_HELD = 16


class Summing:
    """The index keeps a digest of each small page, and each larger one's sums for a question.

    A new run therefore costs its own page, and one addition in each of the pages around that.
    `key` names all that `digest` and a question's answer depend on, apart from the runs.
    """

    def __init__(self, index: Index, key: object, digest: Callable[[RunFilter], Digest]) -> None:
        self._index, self._key = index, key
        # For the second round, since the index keeps nothing of a page with a running run.
        self._digest = lru_cache(_PAGES_HELD)(
            lambda page: self._kept(page, "digest", lambda: digest(page.where))
        )

    def sums(self, where: RunFilter, question: Question) -> Sums:
        """Few commands ever report findings. A first round finds those that are worth following."""
        sums = Sums()
        if page := covering(self._index, where):
            sums = self._added(Sums(), page, question)
            if sums.checked:
                question = replace(question, followed=tuple(sorted(sums.checked)))
                sums = self._added(Sums(), page, question)
        sums.close(question)
        return sums

    def _added(self, sums: Sums, page: Page, question: Question) -> Sums:
        for part in [page] if page.is_small else parts(self._index, page):
            if part.is_small:
                sums.add(_unpack(self._digest(part), Digest), question)
            else:
                # A long run's commands take their places among those of the runs that came later.
                sums.merge(self._of(part, Sums(commands=sums.take_commands(part.time)), question))
        sums.shorten(page.time, question)
        return sums

    def _of(self, page: Page, start: Sums, question: Question) -> Sums:
        asked = (question, start.commands)
        kept = self._kept(page, asked, lambda: self._added(start, page, question))
        return _unpack(kept, Sums)

    def _kept(self, page: Page, asked: object, make: Callable[[], object]) -> bytes:
        key = f"sums {fingerprint(ascii((self._key, asked)), page.key)}"
        return self._index.memo(key, page.where, lambda: _pack(make()))


def _pack(value: object) -> bytes:
    # A copy, since the result keeps a buffer as large as its input, and an index may hold many.
    return bytes(memoryview(zstandard.compress(msgpack.encode(value), 1)))


def _unpack(packed: bytes, shape: type[T]) -> T:
    return msgpack.decode(zstandard.decompress(packed), type=shape)
