"""A file that is being imported, and how far earlier imports got in it."""

import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from afterlog.model.times import parse_timestamp

T = TypeVar("T")

HEAD_BYTES = 64 * 1024
LONGEST_LINE = 256 * 1024 * 1024
BAD_LINE = "unreadable line"
_NEWLINE = ord("\n")
_CHECKED_BYTES = 256
_FIRST_LINES = 200
_BUFFER_BYTES = 64 * 1024
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(
    lambda shape: msgspec.json.Decoder(shape)
)


class Bookmark(msgspec.Struct, array_like=True, frozen=True):
    """Reading goes on at `offset`, with `state`. The lines up to `seen` have been imported.

    `check` is a checksum of the bytes just before `seen`, which shows a file that was rewritten.
    """

    offset: int = 0
    seen: int = 0
    check: int = 0
    state: msgspec.Raw = msgspec.Raw(b"null")


class Source:
    """A format reads a growing file with `lines` or `rows`, and any other with `content`."""

    def __init__(self, path: Path, bookmark: Bookmark | None = None) -> None:
        self.path = path
        self.skipped: Counter[str] = Counter()
        self.repeating = False
        """Whether an earlier import has had the current line. Import then drops its records."""
        self.is_deleted: Callable[[str, int], bool] = lambda run, at_us: False
        """Whether the user deleted what a run held at some time. Import sets it."""
        intact = bookmark and bookmark.check == self._checksum(bookmark.seen)
        self._from = bookmark if bookmark and intact else Bookmark()
        self.resumes = self._from.seen > 0
        self.offset = self._end = self._from.offset
        """Where the current line starts, which no later growth of the file changes."""
        self._state: object = None
        self._pinned: tuple[int, bytes] | None = None

    def state(self, shape: type[T]) -> T:
        """What the format kept from the last import, or else `shape()`. Changes to it are saved.

        It is stored unmasked, so it must hold only ids, times and counts, and stay small.
        """
        saved: T | None = _decoder(shape | None).decode(self._from.state)
        self._state = state = shape() if saved is None else saved
        return state

    def pin(self) -> None:
        """Have the next import start again from the current line, with the state as it is now.

        That is how a format gets back text that it had not finished with.
        """
        self._pinned = self._saved(self.offset)

    def skip(self, what: str) -> None:
        """Count a record that the format does not know, by its type."""
        if not self.repeating:
            self.skipped[what] += 1

    def content(self) -> bytes:
        """The whole file, without a byte order mark."""
        with open_bytes(self.path) as file:
            return file.read().removeprefix(BOM_UTF8)

    def lines(self, is_whole: Callable[[bytes], bool] | None = None) -> Iterator[bytes]:
        """The new lines that are not blank, stripped.

        A last line with no newline waits for a later import, unless it is JSON or `is_whole`.
        """
        seen = self._from.seen
        with open_bytes(self.path) as file:
            _advance(file, self._end)
            while line := file.readline(LONGEST_LINE):
                size, text = len(line), line.removeprefix(BOM_UTF8).strip()
                if line[-1] != _NEWLINE:
                    while len(line) == LONGEST_LINE and line[-1] != _NEWLINE:
                        line = file.readline(LONGEST_LINE)
                        size += len(line)
                    if not (line.endswith(b"\n") or (is_whole or _is_json)(text)):
                        break
                self.offset = start = self._end
                self._end, self.repeating = start + size, start < seen
                if size > LONGEST_LINE:
                    self.skip("line over 256 MiB")
                elif text:
                    yield text

    def rows(self, shape: type[T]) -> Iterator[T]:
        """The new lines as JSON of this shape. Any other line is counted as skipped."""
        for line in self.lines():
            try:
                yield decode(line, shape)
            except ValueError:
                self.skip(BAD_LINE)

    def bookmark(self) -> Bookmark:
        offset, state = self._pinned or self._saved(self._end)
        return Bookmark(offset, self._end, self._checksum(self._end), msgspec.Raw(state))

    def _saved(self, offset: int) -> tuple[int, bytes]:
        try:
            return offset, msgspec.json.encode(self._state)
        except UnicodeEncodeError:  # an id holds half a character, so the state is made anew
            return 0, b"null"

    def _checksum(self, end: int) -> int:
        if not end:
            return 0
        with open_bytes(self.path) as file:
            _advance(file, max(0, end - _CHECKED_BYTES))
            return zlib.crc32(file.read(min(end, _CHECKED_BYTES)))


def decode(text: bytes, shape: type[T]) -> T:
    """JSON as programs write it, with half an emoji, a NaN or a count of 5.0. Raises ValueError."""
    try:
        try:
            value: T = _decoder(shape).decode(text)
        except ValueError:
            import json

            value = msgspec.convert(json.loads(text.decode(errors="replace")), shape, strict=False)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    return value


def first_rows(path: Path, shape: type[T]) -> Iterator[T]:
    """Those of a file's first few lines that have this shape."""
    for line in islice(Source(path).lines(), _FIRST_LINES):
        if line.endswith(b"}"):  # or else each line of a document would be tried, slowly
            with suppress(ValueError):
                yield decode(line, shape)


def instant(value: object) -> int | None:
    try:
        return parse_timestamp(value.strip()) if type(value) is str else None
    except (ValueError, OverflowError):
        return None


def head_of(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(HEAD_BYTES).removeprefix(BOM_UTF8)


def open_bytes(path: Path) -> IO[bytes]:
    if path.suffix != ".zst":
        return open(path, "rb", _BUFFER_BYTES)
    import zstandard

    return BufferedReader(zstandard.open(path, "rb"), _BUFFER_BYTES)


def _advance(file: IO[bytes], offset: int) -> None:
    if file.seekable():
        file.seek(offset)
    else:
        while offset and (passed := len(file.read(min(offset, _BUFFER_BYTES)))):
            offset -= passed


def _is_json(text: bytes) -> bool:
    try:
        decode(text, dict)
    except ValueError:
        return False
    return True
