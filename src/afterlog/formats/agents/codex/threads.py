"""Where a Codex thread comes from: the session that it belongs to, and the history it copied."""

import os
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from afterlog.formats.agents.codex.results import simplify_content
from afterlog.formats.agents.codex.rows import Item, Row
from afterlog.formats.source import Source, first_rows, parse_time
from afterlog.model.times import SECOND

_TIME_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
_CWD = re.compile(r"<environment_context>.*?(?:<cwd>|directory: )([^<\n]+)", re.DOTALL)
_FILE_NAME = re.compile(r"rollout-(?:[\d-]{10}T[\d-]{8}-)?(.+)\.jsonl(?:\.zst)?")
_TURN_ID = re.compile(rb'"turn_id": ?"([^"]+)"')
_MAX_NESTING = 32


def read_header(path: Path) -> Item | None:
    """Return a rollout's first header, which identifies it. In a fork, the parent's follows."""
    rows = first_rows(path, Row)
    first = next(rows, None)
    if first and first.type == "session_meta" and first.payload and first.payload.id:
        first.payload.timestamp = first.payload.timestamp or first.timestamp
        return first.payload
    if not (first and first.id and first.timestamp and not first.type):
        return None
    matches = (_CWD.match(str(simplify_content(row.content))) for row in rows)
    first.cwd = next((match[1] for match in matches if match), None)
    return first


class Thread:
    """One rollout, with access to the related rollouts near it."""

    def __init__(self, path: Path, header: Item) -> None:
        self._path, self.header = path, header
        self.began = parse_time(header.timestamp) or 0

    def session(self) -> tuple[str, Item]:
        """Return the thread that the user started, and the nearest header to it on disk."""
        header = self.header
        named_session = header.session_id if header.session_id != header.id else None
        for _ in range(_MAX_NESTING):
            if not (parent := header.parent_thread):
                break
            if not (parent_header := self._read_header(named_session or parent)):
                return named_session or parent, header
            header = parent_header
        thread = header.id or ""
        is_continuation = f"{thread}_" in self._path.name  # a revert goes on in a new file
        return thread, (is_continuation and self._read_header(thread)) or header

    def is_inherited(self, turn: str | None) -> bool | None:
        """Return whether a turn is from before the fork, or None if that cannot be told."""
        thread = self.header.id or ""
        if not turn or turn.isdecimal():  # each thread numbers those from zero
            return None
        if _TIME_ORDERED_ID.match(turn) and _TIME_ORDERED_ID.match(thread):
            return turn[:13] < thread[:13]
        return turn.encode() in self._parent_turns if self._parent_turns else None

    @cached_property
    def _parent_turns(self) -> set[bytes]:
        path = self._find(self.header.forked_from_id or self.header.parent_thread or "")
        lines = Source(path).lines() if path else ()
        return {match[1] for line in lines if (match := _TURN_ID.search(line))}

    def _read_header(self, thread: str) -> Item | None:
        path = self._find(thread)
        return read_header(path) if path else None

    def _find(self, thread: str) -> Path | None:
        """Return the path of a thread's rollout, if it is on disk."""
        paths = (
            _rollouts_by_thread(folder, folder.stat().st_mtime_ns).get(thread)
            for folder in self._folders()
        )
        return next(filter(None, paths), None)

    def _folders(self) -> Iterator[Path]:
        """Yield this rollout's folder, then those of other days, going back from its month."""
        yield (day := self._path.parent)
        if day.name.isdigit() and len(day.parents) > 2:
            months = day.parents[2].glob("[0-9]*/[0-9]*/")
            for month in sorted(
                months, key=lambda other: (other <= day.parent, other), reverse=True
            ):
                yield from sorted(month.glob("[0-9]*/"), reverse=True)


@lru_cache(maxsize=4096)
def _rollouts_by_thread(folder: Path, changed: int) -> dict[str, Path]:
    """List a folder's rollouts, cached until it changes: there may be thousands of sub-agents."""
    names = map(_FILE_NAME.fullmatch, sorted(os.listdir(folder), reverse=True))
    return {name[1]: folder / name[0] for name in names if name}


class CopiedHistory(Struct, omit_defaults=True):
    """Detects the rows that a fork copied from its parent. The field names are stored.

    Attributes:
        under_way: Whether the copied rows have begun.
        over: Whether the thread's own rows have begun.
        in_older_turn: Whether the current turn is known to be the parent's.
        last: The time of the previous row.
    """

    under_way: bool = False
    over: bool = False
    in_older_turn: bool = False
    last: int = 0

    def is_copied(self, row: Row, at: int, thread: Thread) -> bool:
        """Return whether a row is a copy. It must be called for every row, in order."""
        header, item = thread.header, row.payload or row
        if header.subagent_history_start_ordinal is not None and row.ordinal is not None:
            return row.ordinal < header.subagent_history_start_ordinal
        if self.over:
            return False
        if row.type == "session_meta":
            self.under_way |= item.id != header.id or bool(header.forked_from_id)
        elif not self.under_way:
            self.over = True
        elif (is_inherited := thread.is_inherited(item.turn_id)) is not None:
            self.in_older_turn, self.over = is_inherited, not is_inherited
        elif at >= thread.began:  # the copy is written in one burst, unless it keeps its times
            self.over = at - self.last > SECOND and not self.in_older_turn
        self.last = max(at, thread.began)
        return self.under_way and not self.over
