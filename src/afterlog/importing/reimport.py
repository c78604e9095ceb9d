"""`import --again`: a record that is read again replaces the one that was stored."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from afterlog.config.settings import Privacy
from afterlog.model.records import END, SPAN_TYPES, Record
from afterlog.model.times import from_datetime, parse_timestamp
from afterlog.storage import pair_info, paths, removal, rewrite
from afterlog.storage.content import ContentWriter
from afterlog.storage.content_file import cited_by
from afterlog.storage.encoding import encode_record, without_content
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.rewrite import Edit, PairContents


class Reimport:
    """Tracks which stored records were read again, and removes those that have changed.

    Create it with the import lock held, before the import writes anything. A stored record that no
    source yields any more is kept, since a source may be gone or truncated. Lines and keys are held
    as hashes to save memory.
    """

    def __init__(self, store: Path) -> None:
        removal.recover(store)
        self._store = store
        self._sizes: dict[Path, int] = {}
        self._stored_lines: set[int] = set()
        self._confirmed_lines: set[int] = set()
        self._read_keys: set[int] = set()
        for events in paths.pairs(store):
            self._sizes[events] = events.stat().st_size
            with rewrite.read_pair(events) as pair:
                present = pair.content.places.keys()
                self._stored_lines.update(
                    hash(text) for text, record in pair.records if cited_by(record) <= present
                )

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
        self._read_keys.add(_record_key(record, parse_timestamp(record.ts)))
        if record.type == END and record.kind and record.name and record.ms is not None:
            self._read_keys.add(_span_key(record))  # it is the whole span in one record
        if line in self._stored_lines:
            self._confirmed_lines.add(line)
        return line not in self._stored_lines

    def finish(self) -> None:
        """Remove the stored records that were read again with different contents."""
        editors = {
            events: partial(self._edit, size)
            for events, size in self._sizes.items()
            if not pair_info.is_linked(events)
        }
        stale = {events: edit for events, edit in editors.items() if _has_stale(events, edit)}
        removal.replace(self._store, stale, {"by": "import"})

    def _edit(self, size: int, pair: PairContents) -> Edit:
        """Return the edit that deletes the outdated records among a pair's first `size` bytes."""
        edit = Edit()
        for index, (text, record) in enumerate(pair.records):
            if pair.offsets[index] < size and hash(text) not in self._confirmed_lines:
                key = _record_key(record, from_datetime(record.ts))
                if key in self._read_keys or (
                    _is_span_record(record) and _span_key(record) in self._read_keys
                ):
                    edit.records[index] = None
        return edit


def _has_stale(events: Path, editor: rewrite.Editor) -> bool:
    with rewrite.read_pair(events) as pair:
        return bool(editor(pair).records)


def _is_span_record(record: Record) -> bool:
    return record.type in SPAN_TYPES


def _span_key(record: Record) -> int:
    return hash((record.run, record.span, record.origin))


def _record_key(record: Record, at_us: int) -> int:
    """Return a hash that is equal for records that would tie when merged."""
    event_id = None if _is_span_record(record) else record.id
    return hash((record.run, record.span, record.origin, record.type, at_us, event_id))
