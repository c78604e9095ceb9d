"""Totalling again the runs that came in several parts, or that share calls with others."""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from afterlog.index import calls, parts, tables, tips
from afterlog.index.blocks import is_event, read_block, visible
from afterlog.index.database import OutdatedError
from afterlog.index.parts import Part
from afterlog.index.tables import EACH, column, packed
from afterlog.index.tips import Tip
from afterlog.model import growth
from afterlog.model.merge import merge
from afterlog.model.rows import Run, Span, UsageRow
from afterlog.model.totals import total
from afterlog.storage import lines
from afterlog.storage.lines import Line

_RUNS_AT_ONCE = 256
_FEW_SPANS = 16
_LARGE_RUN = 2000
_ESCAPED_LETTER = re.compile(rb"\\u00[3-7]")

_BySpan = dict[str, list[Line]]


class Joiner:
    """One catch-up, whose blocks begin at `first_block`."""

    def __init__(
        self, db: sqlite3.Connection, store: Path, pruned: Mapping[str, int], first_block: int
    ) -> None:
        self._db, self._store, self._pruned, self._first_block = db, store, pruned, first_block
        self._sharing: set[str] = set()

    def finish(self, split: set[str], sharing: set[str]) -> None:
        self._sharing = sharing
        whole = [run for run in split if not self._extend(run)]
        for at in range(0, len(whole), _RUNS_AT_ONCE):
            self._join(whole[at : at + _RUNS_AT_ONCE])
        # Who owns a replayed call depends on both runs' times, which only now are final.
        for run in list(self._sharing):
            tips.forget(self._db, run)
            self._total(run, parts.whole(parts.load(self._db, self._store, run)), self._scope(run))

    def _join(self, runs: list[str]) -> None:
        """A span that is in several parts is merged again from all of its records."""
        db = self._db
        loaded = {run: parts.load(db, self._store, run) for run in runs}
        again = self._lines({run: _repeated(some) for run, some in loaded.items()})
        for run, some in loaded.items():
            whole = _joined(run, some, again[run])
            self._drop_lost_calls(run, some, whole)
            tips.forget(db, run)
            db.execute("DELETE FROM span_parts WHERE run = ?", [run])
            query = "SELECT count(*), min(block) FROM run_blocks WHERE run = ?"
            blocks, first = db.execute(query, [run]).fetchone()
            is_growing = len(whole.spans) >= _LARGE_RUN and first < self._first_block
            if is_growing and self._begin_tip(run, whole):
                continue
            if parts.is_kept(run, len(whole.spans), blocks, self._pruned):
                parts.save(db, run, whole)
            self._total(run, whole, self._scope(run))

    def _begin_tip(self, run: str, whole: Part) -> bool:
        """For a large run that is seen to grow, unless most of its spans would be in the tip."""
        tip, ordered = Tip(self._scope(run)), self._arranged(run, whole)
        spare = tips.spare(whole, ordered)
        if len(spare) < len(ordered) // 2:
            return False
        ids = {span.id for span in whole.spans}.difference(span.id for span in spare)
        self._save_tip(run, tip, whole, ordered, spare, self._lines({run: ids})[run])
        return True

    def _extend(self, run: str) -> bool:
        """Join and total only a run's tip and what is new, if that gives the same totals."""
        db = self._db
        if not (tip := tips.load(db, run)):
            return False
        some = parts.load(db, self._store, run, tip.part)
        new = {span.id for part in some[1:] for span in part.spans}
        found = tips.by_span(tip)
        for span, more in self._lines({run: new}, self._first_block)[run].items():
            found.setdefault(span, []).extend(more)
        whole = _joined(run, some, {span: found[span] for span in _repeated(some)})
        ordered = self._arranged(run, whole)
        if not tips.holds(tip, [*some, whole], ordered):
            return False
        self._drop_lost_calls(run, some, whole)
        db.execute("DELETE FROM span_parts WHERE run = ? AND rowid >= ?", [run, tip.part])
        tip.scope = min(tip.scope, self._scope(run, self._first_block))
        if len(spare := tips.spare(whole, ordered)) < growth.RECENT:
            spare = []  # too few for a part of their own
        self._save_tip(run, tip, whole, ordered, spare, found)
        return True

    def _save_tip(
        self,
        run: str,
        tip: Tip,
        whole: Part,
        ordered: list[Span],
        spare: list[Span],
        found: _BySpan,
    ) -> None:
        ordered = tips.save(self._db, run, tip, whole, ordered, spare, found)
        signs = parts.signs_of_life(whole.spans, whole.edges)
        self._save(*total(ordered, signs, tip.scope, tip.tally))

    def _drop_lost_calls(self, run: str, some: list[Part], whole: Part) -> None:
        """A later record may give a span another call."""
        held = {span.call for part in some for span in part.spans if span.call}
        if lost := [calls.number(call) for call in held - {span.call for span in whole.spans}]:
            self._sharing |= calls.runs_sharing(self._db, lost)
            calls.remove(self._db, run, lost)

    def _lines(self, spans: dict[str, set[str]], first_block: int = 0) -> dict[str, _BySpan]:
        """The records of some spans of some runs, from the files."""
        wanted: defaultdict[tuple[str, int, int], list[set[str]]] = defaultdict(list)
        query = f"""SELECT run, path, offset, length FROM run_blocks
                    JOIN blocks ON blocks.id = block JOIN files ON files.id = file
                    WHERE run IN {EACH} AND block >= ?"""
        runs = packed([run for run in spans if spans[run]])
        for run, path, offset, length in self._db.execute(query, [runs, first_block]):
            wanted[path, offset, length].append(spans[run])
        found: dict[str, _BySpan] = {run: {} for run in spans}
        for place, sought in wanted.items():
            text = read_block(self._store, *place)
            if any(_may_hold(text, ids) for ids in sought):
                for line in visible(lines.parse(text)[0], self._pruned):
                    run, span = line[1].run or "", line[1].span or ""
                    if span in spans.get(run, ()) and not is_event(line[1]):
                        found[run].setdefault(span, []).append(line)
        if any(len(found[run]) < len(ids) for run, ids in spans.items()):
            raise OutdatedError("a file was pruned a moment ago")
        return found

    def _scope(self, run: str, first_block: int = 0) -> str:
        query = """SELECT min(scope) FROM run_blocks JOIN blocks ON blocks.id = block
                   JOIN files ON files.id = file WHERE run = ? AND block >= ?"""
        return str(column(self._db, query, run, first_block)[0])

    def _arranged(self, run: str, part: Part) -> list[Span]:
        """Arranging changes spans, and the part's own are yet to be stored."""
        return parts.arranged(self._db, run, Part(list(map(replace, part.spans)), part.edges))

    def _total(self, run: str, part: Part, scope: str) -> None:
        signs = parts.signs_of_life(part.spans, part.edges)
        self._save(*total(parts.arranged(self._db, run, part), signs, scope))

    def _save(self, run: Run, spend: list[UsageRow]) -> None:
        db = self._db
        if calls.passes_another(db, run):
            held = calls.held_by(parts.whole(parts.load(db, self._store, run.id)).spans)
            self._sharing |= calls.runs_sharing(db, held)
        tables.save_runs(db, [tables.run_row(run, spend)])


def _joined(run: str, some: list[Part], again: _BySpan) -> Part:
    spans = {span.id: span for part in some for span in part.spans}
    for span, found in again.items():
        spans[span] = merge(run, span, [record for _, record in found])
    return Part(list(spans.values()), parts.edges(edge for part in some for edge in part.edges))


def _repeated(some: list[Part]) -> set[str]:
    counts = Counter([span.id for part in some for span in part.spans])
    return {span for span, count in counts.items() if count > 1}


def _may_hold(block: bytes, spans: Collection[str]) -> bool:
    """Looking for a few ids is much quicker than parsing. JSON may escape a part of one."""
    if len(spans) > _FEW_SPANS or _ESCAPED_LETTER.search(block):
        return True
    return any(
        not span.isalnum() or re.search(b'%s(?<!"parent":"%s)' % (span, span), block)
        for span in map(str.encode, spans)
    )
