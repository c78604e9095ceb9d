"""Listing records as they were stored. The engine filters and sorts them."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from afterlog.index.base import RecordFilter
from afterlog.index.clickhouse.conditions import SERVER_NOW, QueryParameters, record_condition
from afterlog.index.clickhouse.engine import Engine, Row
from afterlog.storage import lines
from afterlog.storage.lines import Line

_COLUMNS = "SELECT ts_us, key, line FROM record_rows"
_FORWARDS = "ORDER BY ts_us, file, place"
_BACKWARDS = "ORDER BY ts_us DESC, file DESC, place DESC"
_BLOCKS_PER_STEP = 4
_LATE_US = 30_000_000
"""How long after its stamp an insert may still become visible."""


def condition(engine: Engine, select: RecordFilter, bind: QueryParameters) -> str:
    """Return the SQL condition on `record_rows` for a selection.

    Globs are matched here, against the few distinct values, so they mean what they do locally.
    """
    conditions = [record_condition(engine, select.where, bind)]
    if select.types:
        types = engine.column(f"SELECT DISTINCT type FROM record_rows WHERE {conditions[0]}", bind)
        wanted = [name for name in types if any(fnmatchcase(name, glob) for glob in select.types)]
        conditions.append(f"type IN {bind.array(wanted)}")
    if glob := select.source:
        sources = [
            source
            for source in {"", *engine.column("SELECT DISTINCT source FROM record_rows")}
            if fnmatchcase(source, glob) or fnmatchcase(source.rpartition("/")[2], glob)
        ]
        named = bind.array(sources)
        # A record with no source has its span's, or else none.
        within = "NOT IN" if "" in sources else "IN"
        spans = f"SELECT run, id FROM span_rows FINAL WHERE ifNull(source, '') {within} {named}"
        conditions.append(
            f"if(source = '', (run, span) GLOBAL {within} ({spans}), source IN {named})"
        )
    return " AND ".join(conditions)


def oldest_first(
    engine: Engine, where: str, bind: QueryParameters, tail: int | None
) -> Iterator[Line]:
    """Yield the matching records in time order: all of them, or the last `tail`."""
    if tail is not None:
        newest = newest_first(engine, where, bind, min(2 * tail + 1, 2**30))
        return reversed(list(islice(newest, min(tail, 2**62))))
    return _without_duplicates(engine.blocks(f"{_COLUMNS} WHERE {where} {_FORWARDS}", bind))


def newest_first(engine: Engine, where: str, bind: QueryParameters, page: int) -> Iterator[Line]:
    """Yield records newest first. The first `page` need no full sort, and are usually enough."""

    def blocks() -> Iterator[Sequence[Row]]:
        first = engine.rows(f"{_COLUMNS} WHERE {where} {_BACKWARDS} LIMIT {page}", bind)
        yield first
        if len(first) == page:
            rest = f"{_COLUMNS} WHERE {where} AND ts_us <= {bind(first[-1][0])} {_BACKWARDS}"
            yield from engine.blocks(rest, bind)

    return _without_duplicates(blocks())


def follow(engine: Engine, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
    """See `Index.follow`. A record is new by when it arrived, since a push may be days late."""
    (floor,) = engine.column(f"SELECT {SERVER_NOW} - {_LATE_US}")
    seen: dict[int, int] = {}
    counts: dict[int, int] = {}
    first, step_size = True, _BLOCKS_PER_STEP * engine.block_rows
    while True:
        bind = QueryParameters()
        where = condition(engine, select, bind)
        recent = f"FROM record_rows WHERE {where} AND arrived_us >= {bind(floor)}"
        query = f"SELECT arrived_us, count() {recent} GROUP BY arrived_us"
        before, counts = counts, dict(map(tuple, engine.rows(query, bind)))
        grown = [stamp for stamp, count in counts.items() if count != before.get(stamp)]
        among = f"arrived_us IN {bind.array(grown, 'Int64')}"
        text = "''" if first else "line"
        query = f"SELECT ts_us, key, {text}, arrived_us {recent} AND {among}"
        for block in engine.blocks(f"{query} {_FORWARDS}", bind) if grown else ():
            new = [row for row in block if row[0] ^ row[1] not in seen]
            seen.update({row[0] ^ row[1]: row[3] for row in block})
            if not first:
                yield list(_without_duplicates([new]))
        if first:
            earlier = f"{where} AND (arrived_us < {bind(floor)} OR {among})"
            listed = oldest_first(engine, earlier, bind, tail)
            yield list(islice(listed, step_size))
            while step := list(islice(listed, step_size)):
                yield step
        elif not grown:
            yield []
        first = False
        if (latest := max(counts, default=floor) - _LATE_US) > floor:
            floor = latest
            seen = {identity: stamp for identity, stamp in seen.items() if stamp >= floor}


def _without_duplicates(blocks: Iterable[Sequence[Row]]) -> Iterator[Line]:
    """Parse rows, skipping repeats: a record pushed twice is there twice until a merge."""
    instant, seen = None, set[int]()
    for block in blocks:
        texts = []
        for when, key, text, *_ in block:
            if when != instant:
                instant, seen = when, set()
            if key not in seen:
                seen.add(key)
                texts.append(text)
        yield from lines.parse(b"\n".join(texts))[0]
