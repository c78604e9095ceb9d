"""Where a Codex thread comes from: the session that it works for, and the history it copied."""

import os
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from afterlog.formats.agents.codex.results import content_of
from afterlog.formats.agents.codex.rows import Item, Row
from afterlog.formats.source import Source, first_rows, instant
from afterlog.model.times import SECOND

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_CWD = re.compile(r"<environment_context>.*?(?:<cwd>|directory: )([^<\n]+)", re.DOTALL)
_NAME = re.compile(r"rollout-(?:[\d-]{10}T[\d-]{8}-)?(.+)\.jsonl(?:\.zst)?")
_TURN_ID = re.compile(rb'"turn_id": ?"([^"]+)"')
_DEEPEST = 32


def header_of(path: Path) -> Item | None:
    """The first header, which is the file's identity. A fork goes on with its parent's."""
    rows = first_rows(path, Row)
    first = next(rows, None)
    if first and first.type == "session_meta" and first.payload and first.payload.id:
        first.payload.timestamp = first.payload.timestamp or first.timestamp
        return first.payload
    if not (first and first.id and first.timestamp and not first.type):
        return None
    found = (_CWD.match(str(content_of(row.content))) for row in rows)
    first.cwd = next((match[1] for match in found if match), None)
    return first


class Thread:
    """One rollout, and what the rollouts near it say about it."""

    def __init__(self, path: Path, header: Item) -> None:
        self._path, self.header = path, header
        self.began = instant(header.timestamp) or 0

    def session(self) -> tuple[str, Item]:
        """The thread that the person started, and the header nearest to it that can be found."""
        header = self.header
        named = header.session_id if header.session_id != header.id else None
        for _ in range(_DEEPEST):
            if not (parent := header.parent_thread):
                break
            if not (above := self._header_of(named or parent)):
                return named or parent, header
            header = above
        thread = header.id or ""
        is_sequel = f"{thread}_" in self._path.name  # a revert goes on in a new file
        return thread, (is_sequel and self._header_of(thread)) or header

    def inherited(self, turn: str | None) -> bool | None:
        """Whether a turn is from before the fork, if that can be told."""
        thread = self.header.id or ""
        if not turn or turn.isdecimal():  # each thread counts those from nought
            return None
        if _TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(thread):
            return turn[:13] < thread[:13]
        return turn.encode() in self._parents_turns if self._parents_turns else None

    @cached_property
    def _parents_turns(self) -> set[bytes]:
        path = self._find(self.header.forked_from_id or self.header.parent_thread or "")
        lines = Source(path).lines() if path else ()
        return {found[1] for line in lines if (found := _TURN_ID.search(line))}

    def _header_of(self, thread: str) -> Item | None:
        path = self._find(thread)
        return header_of(path) if path else None

    def _find(self, thread: str) -> Path | None:
        paths = (_rollouts(one, one.stat().st_mtime_ns).get(thread) for one in self._folders())
        return next(filter(None, paths), None)

    def _folders(self) -> Iterator[Path]:
        """This rollout's folder, then the other days', going back from its month."""
        yield (day := self._path.parent)
        if day.name.isdigit() and len(day.parents) > 2:
            months = day.parents[2].glob("[0-9]*/[0-9]*/")
            for month in sorted(months, key=lambda one: (one <= day.parent, one), reverse=True):
                yield from sorted(month.glob("[0-9]*/"), reverse=True)


@lru_cache(maxsize=4096)
def _rollouts(folder: Path, changed: int) -> dict[str, Path]:
    """By thread. Each of thousands of sub-agents would otherwise list the folders again."""
    names = map(_NAME.fullmatch, sorted(os.listdir(folder), reverse=True))
    return {name[1]: folder / name[0] for name in names if name}


class Replay(Struct, omit_defaults=True):
    """Tells the rows that a fork copied from its parent, with fresh times, from its own."""

    under_way: bool = False
    over: bool = False
    in_older_turn: bool = False
    last: int = 0

    def holds(self, row: Row, at: int, thread: Thread) -> bool:
        header, item = thread.header, row.payload or row
        if header.subagent_history_start_ordinal is not None and row.ordinal is not None:
            return row.ordinal < header.subagent_history_start_ordinal
        if self.over:
            return False
        if row.type == "session_meta":
            self.under_way |= item.id != header.id or bool(header.forked_from_id)
        elif not self.under_way:
            self.over = True
        elif (older := thread.inherited(item.turn_id)) is not None:
            self.in_older_turn, self.over = older, not older
        elif at >= thread.began:  # the copy is written in one burst, unless it keeps its times
            self.over = at - self.last > SECOND and not self.in_older_turn
        self.last = max(at, thread.began)
        return self.under_way and not self.over
