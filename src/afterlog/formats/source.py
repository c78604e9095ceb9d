"""Reading a file for import, resuming where the last import stopped."""

import hashlib
import zlib
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from afterlog.formats.compression import is_compressed, open_bytes
from afterlog.formats.decoding import decode
from afterlog.model.limits import LONGEST_JSON, MOST_VALUES, TooLargeError
from afterlog.model.times import parse_timestamp

T = TypeVar("T")

HEAD_BYTES = 64 * 1024
MAX_LINE_BYTES = LONGEST_JSON
FRAME_HEADER = 4
BAD_LINE = "unreadable line"
_NEWLINE = ord("\n")
_CHECKSUM_BYTES = 256
_FIRST_LINES = 200
_CHUNK_BYTES = 1024 * 1024
_BYTES_PER_VALUE = 8  # real traces take more


class Bookmark(msgspec.Struct, array_like=True, frozen=True):
    """How far a file has been read. It is stored, as an array of these fields.

    Attributes:
        offset: Where to resume reading.
        seen: Where the last import stopped. Lines from `offset` to here are read again, only to
            rebuild the reader's state.
        check: A checksum of the bytes just before `seen`, to detect a file that was rewritten.
        state: The reader's state at `offset`, as JSON.
        lists: The length and hash of each list given to `Source.count_imported`.
    """

    offset: int = 0
    seen: int = 0
    check: int = 0
    state: msgspec.Raw = msgspec.Raw(b"null")
    lists: dict[str, tuple[int, str]] = {}


class Source:
    """A file being imported.

    A format reads a growing file with `lines`, `rows` or `frames`, and any other with `content`.
    """

    def __init__(self, path: Path, bookmark: Bookmark | None = None) -> None:
        self.path = path
        self.part: str | None = None
        """Which session of a database to read. Import sets it."""
        self.skipped: Counter[str] = Counter()
        self.already_imported = False
        """Whether an earlier import read the current line. Import then drops its records."""
        self.is_deleted: Callable[[str, int], bool] = lambda run, at_us: False
        """Whether the user deleted what a run held at some time. Import sets it."""
        self.excerpts: set[str] = set()
        """The spans that another file has in full. Records of them replace no stored ones."""
        self.misfiled: defaultdict[str, list[int]] = defaultdict(list)
        """By the run that an earlier reader wrongly stored them in, the times of some rows."""
        intact = bookmark and bookmark.check == self._checksum(bookmark.seen)
        self._start = bookmark if bookmark and intact else Bookmark()
        self.is_resumed = self._start.seen > 0
        self.offset = self._end = self._start.offset
        """Where the current line starts, which no later growth of the file changes."""
        self._state: object = None
        self._checkpoint: tuple[int, bytes] | None = None
        self._lists = dict(bookmark.lists) if bookmark else {}
        self._compressed = is_compressed(path)
        self.size = 0
        """The length in bytes of the current line, frame or document."""

    def state(self, shape: type[T]) -> T:
        """Return the state that the format saved at the last import, or else a new `shape()`.

        Changes to it are saved. It is stored unmasked, so it must hold only IDs, times and counts,
        and stay small. Its field names are stored too.
        """
        saved: T | None = msgspec.json.decode(self._start.state, type=shape | None)
        self._state = state = shape() if saved is None else saved
        return state

    def checkpoint(self) -> None:
        """Make the next import resume from the current line, with the state as it is now.

        This lets a format get back text that it had not finished with, without storing that text.
        """
        self._checkpoint = self._snapshot(self.offset)

    def skip(self, what: str) -> None:
        """Count a record that the format does not know, by its type."""
        if not self.already_imported:
            self.skipped[what] += 1

    def count_imported(self, key: str, items: Sequence[object]) -> int:
        """Return how many items at the start of a list were read by an earlier import.

        This is for a file that is rewritten as it grows, so it applies only to a whole document or
        a first line. `key` names the list, and is stored unmasked. Items are compared by their
        `repr`.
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
        """Return `size`, or 0 in a compressed file, where a long line may take almost no space."""
        return 0 if self._compressed else self.size

    def max_values(self) -> int:
        """Return how many JSON values the current line or document may hold."""
        if self.size <= MOST_VALUES:
            return MOST_VALUES
        return max(MOST_VALUES, self.size_on_disk() // _BYTES_PER_VALUE)

    def content(self) -> bytes:
        """Return the whole file without a byte order mark.

        Raise TooLargeError if over the limit.
        """
        with open_bytes(self.path) as file:
            chunks, self.size = [], 0
            while chunk := file.read(_CHUNK_BYTES):
                chunks.append(chunk)
                self.size += len(chunk)
                if self.size > MAX_LINE_BYTES:
                    raise TooLargeError("it is one document of over 256 MiB. Split it")
        return b"".join(chunks).removeprefix(BOM_UTF8)

    def lines(self, is_whole: Callable[[bytes], bool] | None = None) -> Iterator[bytes]:
        """Yield the new lines that are not blank, stripped.

        A last line without a newline is left for a later import, unless it is complete. `is_whole`
        decides that; by default, a line is complete if it is valid JSON.
        """
        seen = self._start.seen
        with open_bytes(self.path, self._end) as file:
            while line := file.readline(_CHUNK_BYTES):
                size, ended = len(line), line[-1] == _NEWLINE
                if not ended:
                    line, size, ended = _read_long_line(file, line)
                self.size, text = size, line.removeprefix(BOM_UTF8).strip()
                if not (ended or size > MAX_LINE_BYTES or (is_whole or self._is_json)(text)):
                    break
                self.offset = start = self._end
                self._end, self.already_imported = start + size, start < seen
                if size > MAX_LINE_BYTES:
                    self.skip("line over 256 MiB")
                elif text:
                    yield text

    def line_at(self, offset: int) -> str:
        """Return the line at an earlier `offset`, whose text could not be saved in the state."""
        with open_bytes(self.path, offset) as file:
            return file.readline(MAX_LINE_BYTES).decode(errors="replace")

    def rows(self, shape: type[T]) -> Iterator[T]:
        """Yield the new lines, decoded as this type. Count any other line as skipped."""
        for line in self.lines():
            try:
                yield decode(line, shape, self.max_values())
            except TooLargeError:
                self.skip("line with too many values")
            except ValueError:
                self.skip(BAD_LINE)

    def frames(self) -> Iterator[bytes]:
        """Yield the new messages of a file in which each follows its four-byte big-endian length.

        One that is incomplete is left for a later import. Raise TooLargeError for one over the
        limit.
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
        """Return the bookmark from which the next import resumes."""
        offset, state = self._checkpoint or self._snapshot(self._end)
        check = self._checksum(self._end)
        return Bookmark(offset, self._end, check, msgspec.Raw(state), self._lists)

    def _is_json(self, text: bytes) -> bool:
        try:
            decode(text, dict, self.max_values())
        except ValueError as error:
            return isinstance(error, TooLargeError)  # then no later import could read it either
        return True

    def _snapshot(self, offset: int) -> tuple[int, bytes]:
        """Return an offset and the encoded state to resume with there."""
        try:
            return offset, msgspec.json.encode(self._state)
        except UnicodeEncodeError:  # an ID holds a lone surrogate, so start again next time
            return 0, b"null"

    def _checksum(self, end: int) -> int:
        if not end:
            return 0
        with open_bytes(self.path, max(0, end - _CHECKSUM_BYTES)) as file:
            return zlib.crc32(file.read(min(end, _CHECKSUM_BYTES)))


def first_rows(path: Path, shape: type[T]) -> Iterator[T]:
    """Yield those of a file's first few lines that decode as this type."""
    for line in islice(Source(path).lines(), _FIRST_LINES):
        if line.endswith(b"}"):  # or else each line of a document would be tried, slowly
            with suppress(ValueError):
                yield decode(line, shape)


def parse_time(value: object) -> int | None:
    """Return a timestamp as microseconds since the epoch, or None if it is not one."""
    try:
        return parse_timestamp(value.strip()) if type(value) is str else None
    except (ValueError, OverflowError):
        return None


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, decompressed and without a byte order mark."""
    with open_bytes(path) as file:
        return file.read(HEAD_BYTES).removeprefix(BOM_UTF8)


def _read_long_line(file: IO[bytes], start: bytes) -> tuple[bytes, int, bool]:
    """Read to the end of a line. Return it, its size and whether it ends in a newline.

    A line over the limit is returned empty.
    """
    chunks, size, chunk = [start], len(start), start
    while not chunk.endswith(b"\n") and (chunk := file.readline(_CHUNK_BYTES)):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_LINE_BYTES:
            chunks.clear()
    return b"".join(chunks), size, chunk.endswith(b"\n")


def _read_frame(file: IO[bytes]) -> bytes | None:
    """Return the next message, or None if it is incomplete."""
    header = file.read(FRAME_HEADER)
    if (size := int.from_bytes(header)) > MAX_LINE_BYTES:
        raise TooLargeError("it holds a request of over 256 MiB")
    frame = file.read(size)
    return frame if len(header) + len(frame) == FRAME_HEADER + size else None
