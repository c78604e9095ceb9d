"""A run's spans and events, kept compressed and fetched whole: a row a span would be slower.

The spans of a short run are not kept at all, since its few lines are about as quick to read again.
"""

import sqlite3
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path

import msgspec
import zstandard

from afterlog.index import calls
from afterlog.index.blocks import as_event, is_event, read_block
from afterlog.index.database import OutdatedError
from afterlog.index.tables import EACH, column, packed
from afterlog.model.catalog import NOTES
from afterlog.model.ids import is_run_id
from afterlog.model.merge import merge
from afterlog.model.records import StoredRecord
from afterlog.model.rows import Event, Span
from afterlog.model.times import from_datetime
from afterlog.model.tree import build_tree
from afterlog.storage import lines

_SHORT_RUN = 128
_SHORT_BLOCKS = 4


class Part(msgspec.Struct, array_like=True, gc=False):
    """Spans, merged but not arranged, with the first and last events that came with them.

    A run has at most one part, unless it has had a tip (see `tips`). No span is in two parts,
    except while the index catches up.
    """

    spans: list[Span]
    edges: list[Event]


_decode = msgspec.json.Decoder(Part).decode
encode = msgspec.json.Encoder().encode


def compressor() -> zstandard.ZstdCompressor:
    """The checksum turns a damaged row into a rebuild, never a wrong answer."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def edges(events: Iterable[Event]) -> list[Event]:
    """The first and last of the notes, and of the other events."""
    ordered = sorted(events, key=lambda event: (event.ts_us, event.span or ""))
    classes = ([e for e in ordered if (e.type in NOTES) == notes] for notes in (False, True))
    return [event for some in classes for event in some[:1] + some[1:][-1:]]


def signs_of_life(spans: list[Span], outer: list[Event]) -> list[Event]:
    """A note that is added later makes a run no longer, unless the run has nothing else."""
    return [event for event in outer if event.type not in NOTES] or ([] if spans else outer)


def merged(
    run: str, by_span: Mapping[str, list[StoredRecord]], events: Sequence[StoredRecord]
) -> Part:
    part = Part([merge(run, span, records) for span, records in by_span.items()], [])
    if events:
        times = [record.ts for record in events if record.type not in NOTES]
        ends = (min(times), max(times)) if times else ()
        outer = (record for record in events if record.ts in ends or record.type in NOTES)
        part.edges = edges(Event("", from_datetime(r.ts), r.type, span=r.span) for r in outer)
    return part


def is_kept(run: str, size: int, blocks: int, pruned: Container[str]) -> bool:
    """Whether a run's spans are stored, and not read from the files each time."""
    return size > _SHORT_RUN or blocks > _SHORT_BLOCKS or run in pruned or not is_run_id(run)


def save(db: sqlite3.Connection, run: str, part: Part) -> int:
    """Returns its rowid."""
    body = compressor().compress(encode(part))
    return db.execute("INSERT INTO span_parts VALUES (?, ?)", [run, body]).lastrowid or 0


def load(db: sqlite3.Connection, store: Path, run: str, first: int = 0) -> list[Part]:
    """A run's parts, from the one with the rowid `first`."""
    query = "SELECT body FROM span_parts WHERE run = ? AND rowid >= ? ORDER BY rowid"
    if bodies := column(db, query, run, first):
        return list(map(_decode, expanded(bodies)))
    blocks = column(db, "SELECT block FROM run_blocks WHERE run = ?", run)
    return [from_files(db, store, run, blocks)]


def whole(some: list[Part]) -> Part:
    """The last of a run's parts has its edges."""
    return Part([span for part in some for span in part.spans], some[-1].edges)


def from_files(db: sqlite3.Connection, store: Path, run: str, blocks: list[int]) -> Part:
    """For a run that is not `is_kept`."""
    query = f"""SELECT path, offset, length FROM blocks JOIN files ON files.id = file
                WHERE blocks.id IN {EACH}"""
    by_span: dict[str, list[StoredRecord]] = {}
    others, name = [], run.encode()
    for place in db.execute(query, [packed(blocks)]).fetchall():
        block = read_block(store, *place)
        if (first := block.find(name)) >= 0:
            start, end = block.rfind(b"\n", 0, first) + 1, block.find(b"\n", block.rfind(name))
            block = block[start : end if end > 0 else None]
        if not (own := [record for _, record in lines.parse(block)[0] if record.run == run]):
            raise OutdatedError(place[0])
        for record in own:
            if is_event(record):
                others.append(record)
            else:
                by_span.setdefault(record.span or "", []).append(record)
    return merged(run, by_span, others)


def spans(db: sqlite3.Connection, store: Path, run: str) -> list[Span]:
    return arranged(db, run, whole(load(db, store, run)))


def arranged(db: sqlite3.Connection, run: str, part: Part) -> list[Span]:
    if not (part.spans or part.edges):
        return []
    signs = signs_of_life(part.spans, part.edges)
    return build_tree(run, part.spans, signs, calls.replayed(db, run, calls.held_by(part.spans)))


def events(db: sqlite3.Connection, run: str) -> list[Event]:
    """In time order, and within one instant in the order of the files."""
    query = """SELECT events FROM run_blocks JOIN blocks ON blocks.id = block
               JOIN files ON files.id = file WHERE run = ? AND events NOT NULL
               ORDER BY path, offset"""
    once: dict[tuple[int, str], Event] = {}
    for body in expanded(column(db, query, run)):
        for event in map(as_event, lines.parse(body)[0]):
            once.setdefault((event.ts_us, event.id), event)
    return sorted(once.values(), key=attrgetter("ts_us"))


def expanded(bodies: list[bytes]) -> list[bytes]:
    try:
        return list(map(zstandard.decompress, bodies))
    except (zstandard.ZstdError, TypeError, MemoryError) as error:
        raise sqlite3.DatabaseError("a damaged row") from error
