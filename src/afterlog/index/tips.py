"""The tip of a large run that is growing: the spans that `model.growth` cannot set aside.

They are in the run's last part. A new record then costs as much as the tip, not the whole run.
"""

import sqlite3
from array import array

import msgspec

from afterlog.index import calls, parts
from afterlog.index.parts import Part
from afterlog.index.tables import column
from afterlog.model import growth
from afterlog.model.growth import Place
from afterlog.model.rows import Span
from afterlog.model.totals import Tally
from afterlog.storage import lines
from afterlog.storage.lines import Line


class Tip(msgspec.Struct, array_like=True):
    """`part` is the rowid of its spans, and `records` are their lines.

    Of the spans that were set aside, it has their `tally`, the hashes of their `names`, and the
    `places` of the spans above them.
    """

    scope: str
    part: int = 0
    records: bytes = b""
    tally: Tally = msgspec.field(default_factory=Tally)
    names: bytes = b""
    places: dict[str, Place] = {}


def load(db: sqlite3.Connection, run: str) -> Tip | None:
    bodies = parts.expanded(column(db, "SELECT body FROM tips WHERE run = ?", run))
    return msgspec.msgpack.decode(bodies[0], type=Tip) if bodies else None


def forget(db: sqlite3.Connection, run: str) -> None:
    db.execute("DELETE FROM tips WHERE run = ?", [run])


def by_span(tip: Tip) -> dict[str, list[Line]]:
    found: dict[str, list[Line]] = {}
    for line in lines.parse(tip.records)[0]:
        found.setdefault(line[1].span or "", []).append(line)
    return found


def holds(tip: Tip, some: list[Part], ordered: list[Span]) -> bool:
    """Whether these parts, of which the last is the others joined, leave the tally right."""
    named = set().union(*(growth.names(part.spans, part.edges) for part in some))
    return (
        set(map(calls.number, named)).isdisjoint(memoryview(tip.names).cast("q"))
        and growth.above(ordered, tip.places) == tip.places
        and growth.is_plain(ordered, _parents(some[-1]))
    )


def spare(whole: Part, ordered: list[Span]) -> list[Span]:
    parents = _parents(whole)
    return growth.spare(ordered, parents, whole.edges) if growth.is_plain(ordered, parents) else []


def save(
    db: sqlite3.Connection,
    run: str,
    tip: Tip,
    whole: Part,
    ordered: list[Span],
    spare: list[Span],
    found: dict[str, list[Line]],
) -> list[Span]:
    """Store the `spare` spans for good, and the others as the tip. Returns those, arranged."""
    aside = {span.id for span in spare}
    if spare:
        parts.save(db, run, Part([span for span in whole.spans if span.id in aside], []))
        ordered = [span for span in ordered if span.id not in aside]
        named = aside.union(span.call for span in spare if span.call)
        tip.tally.add(spare)
        tip.names += array("q", map(calls.number, named)).tobytes()
        tip.places |= growth.above(ordered, {span.parent for span in spare})
        tip.places = {span: place for span, place in tip.places.items() if span not in aside}
    kept = [span for span in whole.spans if span.id not in aside]
    tip.part = parts.save(db, run, Part(kept, whole.edges))
    tip.records = b"\n".join([text for span in kept for text, _ in found[span.id]])
    body = parts.compressor().compress(msgspec.msgpack.encode(tip))
    db.execute("INSERT OR REPLACE INTO tips VALUES (?, ?)", [run, body])
    return ordered


def _parents(part: Part) -> dict[str, str | None]:
    return {span.id: span.parent for span in part.spans}
