"""A file that is being imported, and how far earlier imports got in it."""

import hashlib
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from afterlog.formats.compression import is_compressed, open_bytes
from afterlog.formats.decoding import decode as decode
from afterlog.model.limits import LONGEST_JSON, MOST_VALUES, TooLargeError
from afterlog.model.times import parse_timestamp

T = TypeVar("T")

HEAD_BYTES = 64 * 1024
LONGEST_LINE = LONGEST_JSON
FRAME_HEADER = 4
BAD_LINE = "unreadable line"
_NEWLINE = ord("\n")
_CHECKED_BYTES = 256
_FIRST_LINES = 200
_PIECE_BYTES = 1024 * 1024
_BYTES_PER_VALUE = 8  # real traces take more


class Bookmark(msgspec.Struct, array_like=True, frozen=True):
    """Reading goes on at `offset`, with `state`. The lines up to `seen` have been imported.

    `check` is a checksum of the bytes just before `seen`, which shows a file that was rewritten.
    `lists` has a length and a hash for `Source.count_imported`.
    """

    offset: int = 0
    seen: int = 0
    check: int = 0
    state: msgspec.Raw = msgspec.Raw(b"null")
    lists: dict[str, tuple[int, str]] = {}


class Source:
    """A format reads a growing file with `lines`, `rows` or `frames`; any other with `content`."""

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
        self._lists = dict(bookmark.lists) if bookmark else {}
        self._compressed = is_compressed(path)
        self.size = 0
        """The length in bytes of the current line, frame or document."""

    def state(self, shape: type[T]) -> T:
        """What the format kept from the last import, or else `shape()`. Changes to it are saved.

        It is stored unmasked, so it must hold only ids, times and counts, and stay small.
        """
        saved: T | None = msgspec.json.decode(self._from.state, type=shape | None)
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

    def count_imported(self, key: str, items: Sequence[object]) -> int:
        """How many items at the start of a list an earlier import has had.

        This is for a file that is written anew as it grows, so it looks only at a whole document
        or a first line. `key` names the list, and is stored unmasked.
        """
        if self.offset:
            return 0
        count, expected = self._lists.get(key, (0, ""))
        digest, imported = hashlib.blake2b(digest_size=8), 0
        for number, item in enumerate(items, 1):
            digest.update(repr(item).encode())
            if number == count and digest.hexdigest() == expected:
                imported = count
        self._lists[key] = len(items), digest.hexdigest()
        return imported

    def size_on_disk(self) -> int:
        """As `size`, but 0 in a compressed file, where a long line may take next to nothing."""
        return 0 if self._compressed else self.size

    def most_values(self) -> int:
        """How many JSON values the current line or document may hold."""
        return max(MOST_VALUES, self.size_on_disk() // _BYTES_PER_VALUE)

    def content(self) -> bytes:
        """The whole file, without a byte order mark. Raises TooLargeError."""
        with open_bytes(self.path) as file:
            pieces, self.size = [], 0
            while piece := file.read(_PIECE_BYTES):
                pieces.append(piece)
                self.size += len(piece)
                if self.size > LONGEST_LINE:
                    raise TooLargeError("it is one document of over 256 MiB. Split it")
        return b"".join(pieces).removeprefix(BOM_UTF8)

    def lines(self, is_whole: Callable[[bytes], bool] | None = None) -> Iterator[bytes]:
        """The new lines that are not blank, stripped.

        A last line with no newline waits for a later import, unless it is JSON or `is_whole`.
        """
        seen = self._from.seen
        with open_bytes(self.path, self._end) as file:
            while line := file.readline(_PIECE_BYTES):
                size, ended = len(line), line[-1] == _NEWLINE
                if not ended:
                    line, size, ended = _long_line(file, line)
                self.size, text = size, line.removeprefix(BOM_UTF8).strip()
                if not (ended or size > LONGEST_LINE or (is_whole or self._is_json)(text)):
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
                yield decode(line, shape, self.most_values())
            except TooLargeError:
                self.skip("line with too many values")
            except ValueError:
                self.skip(BAD_LINE)

    def frames(self) -> Iterator[bytes]:
        """The new messages of a file in which each follows its length, in four big-endian bytes.

        One that is cut short waits for a later import. Raises TooLargeError.
        """
        with open_bytes(self.path) as file:
            first = _read_frame(file)
        # Messages often end alike, so `Bookmark.check` can miss that the file was replaced.
        self.offset = 0
        if not self.count_imported("frames", [first]):
            self._end = 0
        with open_bytes(self.path, self._end) as file:
            while file.peek(1):
                if (frame := _read_frame(file)) is None:
                    self.skip("request that is cut short")
                    break
                self.offset, self.size = self._end, len(frame)
                self._end += FRAME_HEADER + len(frame)
                yield frame

    def bookmark(self) -> Bookmark:
        offset, state = self._pinned or self._saved(self._end)
        check = self._checksum(self._end)
        return Bookmark(offset, self._end, check, msgspec.Raw(state), self._lists)

    def _is_json(self, text: bytes) -> bool:
        try:
            decode(text, dict, self.most_values())
        except ValueError as error:
            return isinstance(error, TooLargeError)  # then no later import could read it either
        return True

    def _saved(self, offset: int) -> tuple[int, bytes]:
        try:
            return offset, msgspec.json.encode(self._state)
        except UnicodeEncodeError:  # an id holds half a character, so the state is made anew
            return 0, b"null"

    def _checksum(self, end: int) -> int:
        if not end:
            return 0
        with open_bytes(self.path, max(0, end - _CHECKED_BYTES)) as file:
            return zlib.crc32(file.read(min(end, _CHECKED_BYTES)))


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


def _long_line(file: IO[bytes], start: bytes) -> tuple[bytes, int, bool]:
    """Read on to a line's end. Return it, its size and whether it has a newline.

    One that is over the limit comes back empty.
    """
    pieces, size, piece = [start], len(start), start
    while not piece.endswith(b"\n") and (piece := file.readline(_PIECE_BYTES)):
        pieces.append(piece)
        if (size := size + len(piece)) > LONGEST_LINE:
            pieces.clear()
    return b"".join(pieces), size, piece.endswith(b"\n")


def _read_frame(file: IO[bytes]) -> bytes | None:
    """The next message, or None if it is cut short."""
    header = file.read(FRAME_HEADER)
    if (size := int.from_bytes(header)) > LONGEST_LINE:
        raise TooLargeError("it holds a request of over 256 MiB")
    frame = file.read(size)
    return frame if len(header) + len(frame) == FRAME_HEADER + size else None
