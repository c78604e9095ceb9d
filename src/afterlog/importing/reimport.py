"""Importing sources again from their start: a record that is read replaces the one stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec

from afterlog.config.settings import Privacy
from afterlog.formats.base import RunLocation
from afterlog.formats.source import Source
from afterlog.formats.transcript.ids import root_span
from afterlog.importing.progress import Progress
from afterlog.model.records import END, SPAN_TYPES, START, Record, StoredRecord
from afterlog.model.times import from_datetime, parse_timestamp
from afterlog.storage import pair_info, paths, removal, rewrite, state
from afterlog.storage.content import ContentWriter
from afterlog.storage.content_file import cited_by
from afterlog.storage.encoding import encode_record, without_content
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.replaced import line_hash, note_replaced
from afterlog.storage.rewrite import Edit, PairContents

Items = Iterator[RunLocation | Record]

_MILLISECOND = 1000


class Reimport:
    """Tracks which stored records were read again, and removes those that have changed.

    Create it with the import lock held, before the import writes anything. A stored record that no
    source yields any more is kept, since a source may be gone or truncated. The exceptions are what
    a reader once made of a session's rows and no longer does: see `follow`. Lines and keys are held
    as hashes to save memory.

    Attributes:
        progress: That of the files read so far. It is saved last, so that a reimport which is
            interrupted is done again.
    """

    def __init__(self, store: Path) -> None:
        removal.recover(store)
        self.progress: list[Progress] = []
        self._store = store
        self._sizes = {events: events.stat().st_size for events in paths.pairs(store)}
        self._confirmed_lines: set[int] = set()
        self._read_keys: set[int] = set()
        self._read_spans: set[int] = set()
        self._excerpts: set[str] = set()
        self._misfiled: defaultdict[str | None, set[int]] = defaultdict(set)
        self._periods: defaultdict[str | None, list[range]] = defaultdict(list)

    def follow(self, items: Items, source: Source, seen: int) -> Items:
        """Yield the items of a source, and note what they make obsolete.

        That is what was stored of its rows in another run. If the file still has the `seen` bytes
        that were imported before, it is also any turn or wait of its session, within the time that
        it covers, that is not read again.
        """
        self._excerpts, times, sessions = source.excerpts, defaultdict(list), set()
        for item in items:
            if isinstance(item, Record) and item.run:
                if item.type == START and not item.parent:
                    sessions.add(item.run)
                else:
                    times[item.run].append(parse_timestamp(item.ts))
            yield item
        for run, instants in source.misfiled.items() if sessions else ():
            self._misfiled[run].update(at_us // _MILLISECOND for at_us in instants)
        for run in sessions.intersection(times) if seen else ():
            self._periods[run].append(range(min(times[run]), max(times[run]) + _MILLISECOND))

    def is_new(self, record: Record, privacy: Privacy) -> bool:
        """Remember that a record was read, and return whether the store lacks it."""
        masker = masker_for(privacy).for_store(self._store)
        record = record if privacy.content else without_content(record)
        text = encode_record(record, masker, ContentWriter({}))
        line = hash(text)
        if line not in self._stored_lines and b'"full_' in text:
            with suppress(TypeError, UnicodeEncodeError):
                # The writer leaves a long name uncut in a line that is short and holds no secret.
                if not masker.may_change(uncut := msgspec.json.encode(record), record.run):
                    line = hash(uncut)
        self._read_spans.add(_span_key(record))
        if record.span not in self._excerpts:
            self._read_keys.add(_record_key(record, parse_timestamp(record.ts)))
            if record.type == END and record.kind and record.name and record.ms is not None:
                self._read_keys.add(_span_key(record))  # it is the whole span in one record
        if line in self._stored_lines:
            self._confirmed_lines.add(line)
        return line not in self._stored_lines

    def finish(self) -> None:
        """Remove the stored records that were read again with different contents."""
        hashes: defaultdict[str, list[bytes]] = defaultdict(list)
        editors = {}
        for events, size in self._sizes.items() if self._read_spans else ():
            if not pair_info.is_linked(events):
                with rewrite.read_pair(events) as pair:
                    stale = {pair.records[index][0]: index for index in self._stale(size, pair)}
                    for text, index in stale.items():
                        hashes[pair.records[index][1].run or ""].append(line_hash(text))
                if stale:
                    editors[events] = partial(_without, size, set(map(hash, stale)))
        removal.replace(self._store, editors, {"by": "import"})
        note_replaced(self._store, hashes)
        state.append(self._store, self.progress)

    @cached_property
    def _stored_lines(self) -> set[int]:
        stored: set[int] = set()
        for events in self._sizes:
            with rewrite.read_pair(events) as pair:
                present = pair.content.places.keys()
                stored.update(
                    hash(text)
                    for text, record in pair.records
                    if b"sha256" not in text or cited_by(record) <= present
                )
        return stored

    def _stale(self, size: int, pair: PairContents) -> Iterator[int]:
        """Yield the indexes of the outdated records among a pair's first `size` bytes."""
        unconfirmed = {
            index: record
            for index, (text, record) in enumerate(pair.records)
            if pair.offsets[index] < size and hash(text) not in self._confirmed_lines
        }
        obsolete = self._obsolete_spans(unconfirmed.values())
        for index, record in unconfirmed.items():
            at_us, is_span = from_datetime(record.ts), _is_span_record(record)
            is_replaced = _record_key(record, at_us) in self._read_keys or (
                is_span and _span_key(record) in self._read_keys
            )
            is_obsolete = record.origin == "import" and (
                (record.run, record.span) in obsolete
                or at_us // _MILLISECOND in self._misfiled.get(record.run, ())
                or (is_span and self._is_covered(record, record.span))
            )
            if is_replaced or is_obsolete:
                yield index

    def _obsolete_spans(self, records: Iterable[StoredRecord]) -> set[tuple[str | None, ...]]:
        """Return the turns and waits that were not read again, nor hold anything that was not."""
        unread = [record for record in records if _span_key(record) not in self._read_spans]
        imported = [record for record in unread if record.origin == "import"]
        spans: set[tuple[str | None, ...]] = {
            (record.run, record.span)
            for record in imported
            if record.kind in ("step", "wait") and self._is_covered(record, record.parent)
        }
        return spans - {(record.run, record.parent) for record in imported}

    def _is_covered(self, record: StoredRecord, span: str | None) -> bool:
        """Return whether `span` is a session's own, and all its rows at that time were read."""
        periods, at_us = self._periods.get(record.run, ()), from_datetime(record.ts)
        return any(at_us in period for period in periods) and span == root_span(record.run or "")


def _without(size: int, stale: set[int], pair: PairContents) -> Edit:
    """Return the edit that deletes the lines with these hashes from a pair's first `size` bytes."""
    lines = enumerate(zip(pair.records, pair.offsets, strict=True))
    return Edit({n: None for n, ((text, _), at) in lines if at < size and hash(text) in stale})


def _is_span_record(record: Record) -> bool:
    return record.type in SPAN_TYPES


def _span_key(record: Record) -> int:
    return hash((record.run, record.span, record.origin))


def _record_key(record: Record, at_us: int) -> int:
    """Return a hash that is equal for records that would tie when merged."""
    event_id = None if _is_span_record(record) else record.id
    return hash((record.run, record.span, record.origin, record.type, at_us, event_id))
