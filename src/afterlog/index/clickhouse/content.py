"""Content in the engine: sending it, fetching it, and finding a text in it.

Two stores can hold the same two lists, each as the other's continuation. Taking the line with the
least `depth`, which is how many lines it builds on, never leads in a circle. A `family` is all the
lists that build on one line.
"""

import re
import threading
from collections.abc import Iterable, Sequence
from itertools import islice

from afterlog.index import encoded
from afterlog.index.clickhouse.conditions import Bound
from afterlog.index.clickhouse.engine import Engine, Row, encode_rows
from afterlog.storage.content import content_in
from afterlog.storage.lines import Line

_PREFIX = re.compile(rb'\{"\$afterlog":"json","sha256":"\w{64}","prefix":"(\w{64})"')
_CITED = """extractAll(line, '"sha256": ?"([0-9a-f]{64})"')"""
_HAS_REFERENCE = """position(line, '"sha256"') > 0"""
_MOST_FOUND = 20_000
_AHEAD = 256
_SMALL_BYTES = 64 * 1024
_KEPT_BYTES = 32 * 1024 * 1024


def folded(texts: Sequence[bytes]) -> list[str]:
    """What a search reads of each line. It is empty where that is just the line in lower case."""
    if not texts:
        return []
    whole = b"\n".join(texts)
    pairs = zip(encoded.folded(whole).split(b"\n"), whole.lower().split(b"\n"), strict=True)
    return ["" if bare == lower else bare.decode(errors="replace") for bare, lower in pairs]


def holds(pattern: bytes, bind: Bound) -> str:
    """The test for a record's or some content's line.

    The first release left colour codes in `folded`, so they are taken out here too.
    """
    text, wanted = "if(folded = '', lower(line), folded)", bind(pattern.decode())
    plain = f"replaceRegexpAll({text}, {bind(encoded.COLOUR_OR_BACKSLASH)}, '\\\\1')"
    coloured = f"position({text}, 'u001b') > 0 AND match({plain}, {wanted})"
    return f"(match({text}, {wanted}) OR ({coloured}))"


def send(engine: Engine, texts: Iterable[bytes]) -> int:
    """Returns how many of these lines of a content file held content."""
    entries = [
        (entry[0], text[entry[1] :].strip()) for text in texts if (entry := content_in(text))
    ]
    prefixes = [
        found and f"json:{found[1].decode()}"
        for found in (_PREFIX.match(line) for _, line in entries)
    ]
    lineage: dict[str, tuple[str, int]] = {}
    if earlier := set(filter(None, prefixes)):
        bind = Bound()
        query = f"""SELECT key, family, depth FROM content_rows WHERE key IN {bind.array(earlier)}
                    ORDER BY depth DESC"""
        lineage = {key: (family, depth) for key, family, depth in engine.rows(query, bind)}
    rows: list[Row] = []
    bare = folded([line for _, line in entries])
    for (key, line), prefix, searched in zip(entries, prefixes, bare, strict=True):
        family, depth = lineage.get(prefix, (prefix, 0)) if prefix else (key, -1)
        lineage.setdefault(key, (family, depth + 1))
        family = family if key.startswith("json:") else ""
        rows.append((key, family, depth + 1, line.decode(errors="replace"), searched))
    engine.insert("content_rows", encode_rows(rows))
    return len(rows)


def citing(engine: Engine, pattern: bytes, bind: Bound) -> str:
    """A test that passes every record that cites content with the pattern in it, however deep."""
    found: set[str] = set()
    step = Bound()
    test = holds(pattern, step)
    while True:
        matching = f"SELECT family FROM content_rows WHERE family != '' AND ({test})"
        query = f"""SELECT DISTINCT substring(key, -64) FROM content_rows
                    WHERE ({test}) OR family GLOBAL IN ({matching}) LIMIT {_MOST_FOUND + 1}"""
        new = set(engine.column(query, step)) - found
        found |= new
        if len(found) > _MOST_FOUND:  # so common that trying each record soon finds enough
            return _HAS_REFERENCE
        if not new:
            return _cites(found, bind) if found else "0"
        step = Bound()
        test = f"key LIKE 'json:%' AND {_cites(new, step)}"


def _cites(hashes: Iterable[str], bind: Bound) -> str:
    return f"{_HAS_REFERENCE} AND arrayExists(one -> one IN {bind.array(hashes)}, {_CITED})"


class Fetcher:
    """Readers ask for one value at a time, so it also fetches those that are likely to be next."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._kept: dict[str, bytes] = {}
        self._bytes = 0
        self._expected: dict[str, None] = {}
        self._reading: Sequence[Line] = ()
        self._scanned: Sequence[Line] = ()

    def expect(self, lines: Sequence[Line]) -> None:
        """The records of the run that is being read."""
        self._reading = lines

    def get(self, key: str) -> bytes | None:
        with self._lock:
            if key not in self._kept:
                self._fetch(key)
            return self._kept.get(key)

    def _fetch(self, key: str) -> None:
        if self._bytes > _KEPT_BYTES:
            self._kept, self._bytes = {}, 0
        if (lines := self._reading) is not self._scanned:
            cited = encoded.cited(b"\n".join([text for text, _ in lines]))
            self._scanned, self._expected = lines, dict.fromkeys(cited)
        expected, bind = self._expected, Bound()
        keys = [key, *islice(expected, _AHEAD)]
        query = f"""SELECT key, line FROM content_rows PREWHERE key IN {bind.array(keys)}
                    AND (key = {bind(key)} OR size < {_SMALL_BYTES}) ORDER BY depth DESC"""
        found = dict(map(tuple, self._engine.rows(query, bind)))
        self._kept = found | self._kept
        self._bytes += sum(map(len, found.values()))
        nested = [
            one for name, line in found.items() if name[0] == "j" for one in encoded.cited(line)
        ]
        later = (*nested, *islice(expected, _AHEAD, None))
        self._expected = dict.fromkeys(one for one in later if one not in self._kept)
