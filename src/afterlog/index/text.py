"""The text index, which says which blocks and pieces may hold a phrase. It keeps no text.

For each it has a signature, and links to the pieces whose content it cites. A search builds it,
a short step at a time.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import compress
from pathlib import Path

import msgspec

from afterlog.index import content, encoded, parts, signature, tables
from afterlog.index.anchors import Anchors
from afterlog.index.blocks import read_block, visible
from afterlog.index.content import FIRST_PIECE
from afterlog.index.database import Turn, transaction
from afterlog.index.steps import BLOCKS, Place, prepared
from afterlog.index.tables import EACH, packed
from afterlog.model.phrase import Phrase
from afterlog.storage import lines
from afterlog.storage.content import content_in

_MISSING = 0
_WORDS_TRIED = 3
# A row holds one step's signatures: a row for each would leave a third of every page empty.
_TABLES = """
CREATE TABLE IF NOT EXISTS signatures (body BLOB);
CREATE TABLE IF NOT EXISTS links (cited, citing, PRIMARY KEY (cited, citing)) WITHOUT ROWID;
"""
_ADD_LINKS = f"""
    INSERT OR IGNORE INTO links SELECT ifnull(piece, {_MISSING}), json_extract(value, '$[0]')
    FROM json_each(?) LEFT JOIN content ON content.id = json_extract(value, '$[1]')"""
_NEW = {
    "pieces signed": "SELECT * FROM pieces WHERE id > ? ORDER BY id",
    "blocks signed": f"{BLOCKS} WHERE blocks.id > ? ORDER BY blocks.id",
}
_decode_signatures = msgspec.msgpack.Decoder(list[tuple[int, bytes, str]]).decode


def catch_up(db: sqlite3.Connection, store: Path, turn: Turn) -> None:
    """The caller is the only builder. `turn` keeps other writers out, and is held briefly."""
    with turn():
        db.executescript(_TABLES)
        content.catch_up(db, store)
        # Another reader may add blocks at any time, and their content has not been read.
        new = {key: db.execute(_NEW[key], [tables.meta(db, key, 0)]).fetchall() for key in _NEW}
    if new["pieces signed"]:
        query = f"{BLOCKS} WHERE blocks.id IN (SELECT citing FROM links WHERE cited = {_MISSING})"
        for block, *place in db.execute(query).fetchall():
            cited = packed(_cited(block, read_block(store, *place)))
            with turn(), transaction(db):
                db.execute("DELETE FROM links WHERE cited = ? AND citing = ?", [_MISSING, block])
                db.execute(_ADD_LINKS, [cited])
    prepare = partial(_prepare, store, tables.pruned_runs(db))
    for key, places in new.items():
        for last, (body, cited) in prepared(prepare, places):
            with turn(), transaction(db):
                db.execute("INSERT INTO signatures VALUES (?)", [body])
                db.execute(_ADD_LINKS, [cited])
                tables.set_meta(db, key, last)


def _prepare(store: Path, pruned: dict[str, int], step: list[Place]) -> tuple[bytes, str]:
    signed, cited = [], []
    for number, path, offset, length in step:
        text = read_block(store, path, offset, length)
        if is_block := number < FIRST_PIECE:
            if pruned:
                text = b"\n".join(line for line, _ in visible(lines.parse(text)[0], pruned))
            text = encoded.searched(text)
        cited += _cited(number, text)
        odd = encoded.oddities(text)
        bare = encoded.without_hashes(encoded.folded(text, odd))
        if is_block:  # records have most of their fields in common
            bare = b" ".join(dict.fromkeys(bare.split(b',"')))
        signed.append((number, signature.of(bare, length), odd))
    return parts.compressor().compress(msgspec.msgpack.encode(signed)), packed(cited)


class Sieve:
    """One search. It takes all that it needs from the database when it is made.

    Content is read only when a block that cites it is, so a search with a limit ends early.
    """

    def __init__(self, db: sqlite3.Connection, store: Path, phrase: Phrase) -> None:
        self._store = store
        self._search = encoded.pattern(phrase).search
        self._words = sorted(set(encoded.spelled(phrase)), key=len, reverse=True)[:_WORDS_TRIED]
        self._skim = Anchors(phrase).skim
        self._wanted = " ".join(phrase.words)
        self._direct = _candidates(db, phrase)
        self._cites: defaultdict[int, list[int]] = defaultdict(list)
        self.reach = set(self._direct)
        fresh = [number for number in self._direct if number > FIRST_PIECE]
        links = """
            WITH RECURSIVE reach(id) AS (
                SELECT value FROM json_each(?)
                UNION SELECT citing FROM links, reach WHERE cited = id)
            SELECT cited, citing FROM links WHERE cited IN reach"""
        for cited, citing in db.execute(links, [packed(fresh)]):
            self._cites[citing].append(cited)
            self.reach.add(citing)
        pieces = db.execute(f"SELECT * FROM pieces WHERE id IN {EACH}", [packed(list(self.reach))])
        self._unread = {row[0]: row[1:] for row in pieces}
        self._keys: defaultdict[int, set[str]] = defaultdict(set)

    def narrow(self, block: int, text: bytes) -> bytes:
        """The lines of a block that may hold the phrase, or that cite content that may."""
        if block not in self._cites:
            return b"\n".join(self._holding(block, text))
        due, stack = {}, list(self._cites[block])
        while stack:
            if place := self._unread.pop(piece := stack.pop(), None):
                due[piece] = place
                stack += self._cites.get(piece, ())
        for piece in sorted(due):  # a line cites only what came before it
            for line in self._lines(piece, read_block(self._store, *due[piece])):
                if entry := content_in(line):
                    self._keys[piece].add(entry[0])
        return b"\n".join(self._lines(block, text))

    def _lines(self, number: int, text: bytes) -> Iterator[bytes]:
        holding = self._holding(number, text) if number in self._direct else []
        # A line of a piece may cite one before it, whose key is added while this goes on.
        cited = [self._keys[piece] for piece in self._cites.get(number, ())]
        if not (cited and (holding or encoded.cites_any(text, set().union(*cited)))):
            return iter(holding)
        held = set(holding)
        return (one for one in text.splitlines() if one in held or _cites(one, cited))

    def _holding(self, number: int, text: bytes) -> list[bytes]:
        """The lines that have the phrase. Each test is slower than the one before, and stricter."""
        if not (text := self._skim(text, odd := self._direct[number])):
            return []
        fold = partial(encoded.folded, odd=odd, wanted=self._wanted)
        bare = fold(text)
        if -1 in map(bare.find, self._words) or not self._search(bare):
            return []
        bare = fold(encoded.searched(text)) if number < FIRST_PIECE else bare
        found = map(self._search, encoded.without_hashes(bare).splitlines())
        return list(compress(text.splitlines(), found))


def _cites(line: bytes, keys: list[set[str]]) -> bool:
    found = encoded.cited(line) if b"$" in line else []
    return bool(found) and not all(some.isdisjoint(found) for some in keys)


def _candidates(db: sqlite3.Connection, phrase: Phrase) -> dict[int, str]:
    """The blocks and pieces whose signatures fit, each with its oddities."""
    grams, found = signature.grams_in(b" ".join(encoded.spelled(phrase))), {}
    for row in db.execute("SELECT body FROM signatures"):
        for number, bits, odd in _decode_signatures(*parts.expanded(row)):
            if signature.has_all(bits, grams):
                found[number] = odd
    return found


def _cited(citing: int, text: bytes) -> list[tuple[int, int | None]]:
    return [(citing, content.number(key)) for key in set(encoded.cited(text))]
