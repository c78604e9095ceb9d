"""Finding the lines that may contain a phrase, by scanning the trace files with Hyperscan.

There is no text index. The files are scanned as they are, ignoring ASCII case. The few lines that
only match once they are folded (accents, colour codes, escapes) are found in `folded_blocks`.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path

import hyperscan

from afterlog.index import json_search
from afterlog.index.blocks import read_block
from afterlog.index.sqlite.records import Block
from afterlog.model.phrase import Phrase
from afterlog.storage import paths
from afterlog.storage.content import content_in

_SCANNED_BYTES = 64
"""Only this much of a long phrase is scanned for, since a long pattern is slow to compile."""

_REFERENCE = rb'"\$afterlog"'
_JSON_CONTENT = rb'\{"\$afterlog":"json"'


class Scanner:
    """One search. The database is used only while the scanner is created."""

    def __init__(self, db: sqlite3.Connection, store: Path, phrase: Phrase) -> None:
        self._store = store
        words = _scanned_words(phrase)
        self._finder = _LineFinder(json_search.WHITE_SPACE.join(words))
        # Hyperscan is several times as fast on a pattern that starts with its longest word, so
        # that part of the phrase is used to rule out blocks.
        longest = words.index(max(words, key=len))
        self._quick_finder = _LineFinder(json_search.WHITE_SPACE.join(words[longest:]))
        self._reference_finder = _LineFinder(_REFERENCE)
        self._json_finder = _LineFinder(_JSON_CONTENT)
        self._search_exactly = json_search.pattern(phrase).search
        self._keys_by_file: dict[str, set[str]] = {}
        self._folded_matches: dict[int, list[int]] = {}
        for block, text in db.execute("SELECT block, text FROM folded_blocks"):
            if self._quick_finder.finds(text) and (numbers := self._finder.line_numbers(text)):
                self._folded_matches[block] = numbers
        self._content_blocks: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
        query = """SELECT path, blocks.id, offset, length FROM files JOIN blocks ON files.id = file
                   WHERE suffix = ? ORDER BY blocks.id"""
        for row in db.execute(query, [paths.CONTENT_SUFFIX]):
            self._content_blocks[row[0]].append(row[1:])

    def candidates(self, block: Block, text: bytes) -> bytes:
        """Return the lines of an events block that contain the phrase or cite content that may."""
        matches = self._confirmed(self._matching_lines(block.id, text))
        keys = self._matching_content(block.path)
        if keys and json_search.cites_any(text, keys):
            for start, line in self._reference_finder.lines(text):
                if json_search.cites_any(line, keys):
                    matches[start] = line
        return b"\n".join([matches[start] for start in sorted(matches)])

    def _matching_lines(self, block: int, text: bytes) -> dict[int, bytes]:
        """Return the lines of a block that match as they are or when folded, by their offsets."""
        matches = dict(self._finder.lines(text)) if self._quick_finder.finds(text) else {}
        if numbers := self._folded_matches.get(block):
            all_lines = list(_lines(text))
            matches.update(all_lines[number] for number in numbers if number < len(all_lines))
        return matches

    def _confirmed(self, records: dict[int, bytes]) -> dict[int, bytes]:
        """Drop the records that match only in a part that is not searched, such as an id."""
        if not records:
            return records
        searched = b"\n".join(map(json_search.searched_fields, records.values()))
        folded = json_search.without_hashes(json_search.folded(searched)).split(b"\n")
        return dict(compress(records.items(), map(self._search_exactly, folded)))

    def _matching_content(self, events_path: str) -> set[str]:
        """Return the keys of the values that match, in the content file beside an events file.

        The file is scanned when it is first needed, so a search with a limit can end early.
        """
        if events_path not in self._keys_by_file:
            path = events_path.removesuffix(paths.EVENTS_SUFFIX) + paths.CONTENT_SUFFIX
            keys = self._keys_by_file[events_path] = set[str]()
            for block, offset, length in self._content_blocks.get(path, ()):
                text = read_block(self._store, path, offset, length)
                for line in self._matching_lines(block, text).values():
                    keys.update(_key_of(line))
                # A list or an object matches if it cites a match, which is always on a line above.
                for _, line in self._json_finder.lines(text) if keys else ():
                    if json_search.cites_any(line, keys):
                        keys.update(_key_of(line))
        return self._keys_by_file[events_path]


class _LineFinder:
    """Finds the lines that match a regular expression, ignoring ASCII case."""

    def __init__(self, pattern: bytes) -> None:
        self._database = hyperscan.Database()
        self._database.compile([pattern], flags=hyperscan.HS_FLAG_CASELESS)

    def finds(self, text: bytes) -> bool:
        return self._first_match_end(memoryview(text)) is not None

    def lines(self, text: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield each matching line, with its offset."""
        view, position = memoryview(text), 0
        while position < len(text) and (match_end := self._first_match_end(view[position:])):
            start = text.rfind(b"\n", 0, position + match_end) + 1
            end = text.find(b"\n", position + match_end)
            if end < 0:
                end = len(text)
            yield start, text[start:end]
            position = end + 1

    def line_numbers(self, text: bytes) -> list[int]:
        """Return the number of each matching line, counting from 0."""
        numbers, number, previous = [], 0, 0
        for start, _ in self.lines(text):
            number += text.count(b"\n", previous, start)
            numbers.append(number)
            previous = start
        return numbers

    def _first_match_end(self, text: memoryview) -> int | None:
        ends: list[int] = []
        with suppress(hyperscan.ScanTerminated):
            self._database.scan(text, _stop_at_match, 0, ends)  # type: ignore[type-var]
        return ends[0] if ends else None


def _stop_at_match(pattern: int, start: int, end: int, flags: int, ends: object) -> bool:
    ends.append(end)  # type: ignore[attr-defined]
    return True


def _scanned_words(phrase: Phrase) -> list[bytes]:
    """Return a pattern for each word at the start of the phrase, as JSON would encode it."""
    words = b" ".join(json_search.encoded_words(phrase))[:_SCANNED_BYTES].split()
    return [b"".join(b"\\x%02x" % byte for byte in word) for word in words]


def _lines(text: bytes) -> Iterator[tuple[int, bytes]]:
    start = 0
    for line in text.split(b"\n"):
        yield start, line
        start += len(line) + 1


def _key_of(content_line: bytes) -> list[str]:
    """Return the key of a content line, or nothing if the line is damaged."""
    key_and_start = content_in(content_line)
    return [key_and_start[0]] if key_and_start else []
