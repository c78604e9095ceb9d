"""Send, fetch and search large values, which ClickHouse keeps in `content_rows`.

A stored list can extend another list, its prefix. A line's `depth` is the length of its chain of
prefixes, and a `family` is all the lists whose chains start at the same line. Two stores can hold
the same two lists with each as the other's prefix. Always reading the line of least depth avoids
that cycle.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from itertools import islice

from afterlog.index import json_search
from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine, Row, encode_rows
from afterlog.storage.content import content_in
from afterlog.storage.lines import Line

_PREFIX = re.compile(rb'\{"\$afterlog":"json","sha256":"\w{64}","prefix":"(\w{64})"')
_REFERENCES = """extractAll(line, '"sha256": ?"([0-9a-f]{64})"')"""
_HAS_REFERENCE = """position(line, '"sha256"') > 0"""
_MAX_MATCHES = 20_000
_PREFETCH_KEYS = 256
_PREFETCH_MAX_BYTES = 64 * 1024
_CACHE_BYTES = 32 * 1024 * 1024


def folded(texts: Sequence[bytes]) -> list[str]:
    """Return each line's searchable text, or "" where that is just the line in lower case."""
    if not texts:
        return []
    joined = b"\n".join(texts)
    pairs = zip(json_search.folded(joined).split(b"\n"), joined.lower().split(b"\n"), strict=True)
    return [
        "" if searchable == lower else searchable.decode(errors="replace")
        for searchable, lower in pairs
    ]


def matches_pattern(pattern: bytes, bind: QueryParameters) -> str:
    """Return a SQL condition: the row's line matches a search pattern.

    The first release left colour codes in the `folded` column, so they are removed here too.
    """
    text, wanted = "if(folded = '', lower(line), folded)", bind(pattern.decode())
    plain = f"replaceRegexpAll({text}, {bind(json_search.COLOUR_OR_BACKSLASH)}, '\\\\1')"
    coloured = f"position({text}, 'u001b') > 0 AND match({plain}, {wanted})"
    return f"(match({text}, {wanted}) OR ({coloured}))"


def send(engine: Engine, texts: Iterable[bytes]) -> int:
    """Insert the lines of a content file, and return how many of them were valid."""
    entries = [
        (entry[0], text[entry[1] :].strip()) for text in texts if (entry := content_in(text))
    ]
    prefixes = [
        match and f"json:{match[1].decode()}"
        for match in (_PREFIX.match(line) for _, line in entries)
    ]
    lineage: dict[str, tuple[str, int]] = {}
    if earlier := set(filter(None, prefixes)):
        bind = QueryParameters()
        query = f"""SELECT key, family, depth FROM content_rows WHERE key IN {bind.array(earlier)}
                    ORDER BY depth DESC"""
        lineage = {key: (family, depth) for key, family, depth in engine.rows(query, bind)}
    rows: list[Row] = []
    search_texts = folded([line for _, line in entries])
    for (key, line), prefix, search_text in zip(entries, prefixes, search_texts, strict=True):
        family, depth = lineage.get(prefix, (prefix, 0)) if prefix else (key, -1)
        lineage.setdefault(key, (family, depth + 1))
        family = family if key.startswith("json:") else ""
        rows.append((key, family, depth + 1, line.decode(errors="replace"), search_text))
    engine.insert("content_rows", encode_rows(rows))
    return len(rows)


def references_match(engine: Engine, pattern: bytes, bind: QueryParameters) -> str:
    """Return a SQL condition that is true of each record whose content matches a pattern.

    It follows references to any depth, and may also be true of other records.
    """
    hashes: set[str] = set()
    step_bind = QueryParameters()
    condition = matches_pattern(pattern, step_bind)
    while True:
        matching = f"SELECT family FROM content_rows WHERE family != '' AND ({condition})"
        query = f"""SELECT DISTINCT substring(key, -64) FROM content_rows
                    WHERE ({condition}) OR family GLOBAL IN ({matching}) LIMIT {_MAX_MATCHES + 1}"""
        new = set(engine.column(query, step_bind)) - hashes
        hashes |= new
        if len(hashes) > _MAX_MATCHES:  # so common that a scan soon finds enough
            return _HAS_REFERENCE
        if not new:
            return _references_any(hashes, bind) if hashes else "0"
        step_bind = QueryParameters()
        condition = f"key LIKE 'json:%' AND {_references_any(new, step_bind)}"


def _references_any(hashes: Iterable[str], bind: QueryParameters) -> str:
    return f"{_HAS_REFERENCE} AND arrayExists(one -> one IN {bind.array(hashes)}, {_REFERENCES})"


class ContentFetcher:
    """Fetches content by key, and caches it along with the values likely to be read next."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._cache: dict[str, bytes] = {}
        self._cached_bytes = 0
        self._expected: dict[str, None] = {}
        self._current_lines: Sequence[Line] = ()
        self._scanned_lines: Sequence[Line] = ()

    def expect(self, lines: Sequence[Line]) -> None:
        """Note the records being read, so that the content they refer to can be prefetched."""
        self._current_lines = lines

    def get(self, key: str) -> bytes | None:
        """Return the stored line for a key, or None if there is none."""
        with self._lock:
            if key not in self._cache:
                self._fetch(key)
            return self._cache.get(key)

    def _fetch(self, key: str) -> None:
        if self._cached_bytes > _CACHE_BYTES:
            self._cache, self._cached_bytes = {}, 0
        if (lines := self._current_lines) is not self._scanned_lines:
            cited = json_search.cited(b"\n".join([text for text, _ in lines]))
            self._scanned_lines, self._expected = lines, dict.fromkeys(cited)
        expected, bind = self._expected, QueryParameters()
        keys = [key, *islice(expected, _PREFETCH_KEYS)]
        query = f"""SELECT key, line FROM content_rows PREWHERE key IN {bind.array(keys)}
                    AND (key = {bind(key)} OR size < {_PREFETCH_MAX_BYTES}) ORDER BY depth DESC"""
        fetched = dict(map(tuple, self._engine.rows(query, bind)))
        self._cache = fetched | self._cache
        self._cached_bytes += sum(map(len, fetched.values()))
        nested = [
            reference
            for name, line in fetched.items()
            if name.startswith("json:")
            for reference in json_search.cited(line)
        ]
        later = (*nested, *islice(expected, _PREFETCH_KEYS, None))
        self._expected = dict.fromkeys(
            reference for reference in later if reference not in self._cache
        )
