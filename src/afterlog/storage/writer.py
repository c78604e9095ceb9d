"""The one writer. Every record, from every source, is masked and stored here."""

import errno
import time
from collections import deque
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from time import monotonic

import msgspec

from afterlog.config.settings import Privacy
from afterlog.model.ids import is_run_id
from afterlog.model.records import MAX_MS, Record
from afterlog.storage.content import INLINE_TEXT
from afterlog.storage.encoding import encode_record, without_content
from afterlog.storage.masking.masker import Masker, masker_for
from afterlog.storage.open_pair import OpenPair
from afterlog.storage.posix import after_fork
from afterlog.storage.shared_lists import SharingContentWriter

_BATCH_BYTES = 1024 * 1024
_MOST_OPEN_PAIRS = 32
_encode = msgspec.json.Encoder().encode
_open_writers: "deque[Writer]" = deque()


class Writer:
    """Appends to a scope's files. It holds no lock and no buffer, and it raises OSError.

    `stem` names the pair: a month, a run id, or None for whichever month it now is. Records hold
    JSON values and `Binary`, as `plain` returns them.

    A pair can be renamed or deleted at any time. When a write returns, it has either finished
    within 10 ms of a check that found the pair in place, or been followed by such a check. If the
    pair had moved, the records were written again, to a new one.
    """

    def __init__(self, store: Path, scope: str, privacy: Privacy, stem: str | None = None) -> None:
        self._store = store
        self._scope = scope
        self._stem = stem
        self._content = privacy.content
        self._masker = masker_for(privacy).for_store(store)
        self._pair: OpenPair | None = None

    def write(self, record: Record, has_text: bool = True) -> None:
        """Write one record. It is with the operating system when this returns.

        `has_text` is false if it holds only our own ids, a time and a status, and so no secret.
        """
        pair = self._pair
        if pair is None or monotonic() > pair.trusted_until:
            pair = self._check()
        try:
            line = self._line(record, pair) if has_text else _encode(record)
            pair.events.append(line + b"\n")
        except OSError as error:
            if error.errno != errno.EBADF:  # that is, the program has closed our files
                raise
        else:
            if monotonic() <= pair.trusted_until or not pair.has_moved():
                return
        self._pair = None
        self.write(record)

    def write_all(self, records: Iterable[Record]) -> None:
        """Write many records, about a megabyte at a time."""
        pending = iter(records)
        for first in pending:
            pair = self._check()
            batch, lines, size = [], [], 0
            for record in chain([first], pending):
                batch.append(record)
                lines.append(self._line(record, pair))
                size += len(lines[-1])
                if size >= _BATCH_BYTES or monotonic() > pair.trusted_until:
                    break
            pair.events.append(b"\n".join(lines) + b"\n")
            if pair.has_moved():
                self.write_all(batch)

    def note_new_run(self, run: str) -> None:
        """Say that a run's id was made just now, so that no other process has secrets of it."""
        self._masker.runs[run] = None  # to look for their file takes a tenth of a span's time

    def close(self) -> None:
        """Close the files until the next write."""
        self._pair = None

    def _line(self, record: Record, pair: OpenPair) -> bytes:
        """Return a record's line, after storing its large values in the content file.

        One scan of the encoded record usually shows that no value needs a closer look.
        """
        if not self._content:
            record = without_content(record)
        if (
            record.ms is not None and not 0 <= record.ms <= MAX_MS
        ):  # a source's wild time; readers refuse it
            record = msgspec.structs.replace(record, ms=None)
        try:
            line = _encode(record)
        except (UnicodeEncodeError, TypeError):  # a lone surrogate, `Binary` or `SharedList`
            line = b""
        masker: Masker | None = self._masker
        size = 0 if record.artifacts else len(line)
        if 0 < size < _BATCH_BYTES and not self._masker.may_change(line, record.run):
            if size <= INLINE_TEXT:
                return line
            masker = None
        content = SharingContentWriter(pair.known, self._masker, record.run)
        line = encode_record(record, masker, content)
        content.save(pair.content.append)
        return line

    def _check(self) -> OpenPair:
        """Return the pair to write to: the open one, unless it is gone, full or of last month."""
        self._masker.runs.clear()
        stem = self._stem or time.strftime("%Y-%m", time.gmtime())
        pair = self._pair
        if not (pair and pair.stem == stem and pair.has_room()):
            if not pair:
                _limit_open_files(self)
            self._pair = None
            self._masker.refresh()
            open_pair = partial(OpenPair, self._store, self._masker.text(self._scope), stem)
            try:
                pair = open_pair()
            except FileNotFoundError:  # `clear` removed the empty folder just after it was made
                pair = open_pair()
            self._pair = pair
        return pair


def _limit_open_files(writer: Writer) -> None:
    """Note that a writer has files open, and close the oldest's if too many have."""
    if writer not in _open_writers.copy():  # a copy, since another thread may be changing it
        _open_writers.append(writer)
    if len(_open_writers) > _MOST_OPEN_PAIRS:
        _open_writers.popleft().close()


def _close_inherited_files() -> None:
    """A child often closes what it inherited, and the numbers then go to files of its own."""
    for writer in _open_writers:
        writer.close()


after_fork(_close_inherited_files)


@lru_cache(maxsize=_MOST_OPEN_PAIRS)
def writer_for(store: Path, scope: str, privacy: Privacy, stem: str | None = None) -> Writer:
    """Return the process's shared writer for a pair, so that it stores each content once."""
    return Writer(store, scope, privacy, stem)


def stem_for(layout: str, run: str | None, began: str | None = None) -> str | None:
    """Return the name of a run's pair: its id, the month of `began`, or None for this month."""
    if layout == "run" and run and is_run_id(run):
        return run
    return began and began[:7]
