"""`import --again`: a record that is read again takes the place of the one that was stored."""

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
from afterlog.storage.rewrite import Contents, Edit


class Rereading:
    """Make it before the import writes anything, with the import lock held.

    A stored record that the sources no longer give stays, since a source may be gone or cut short.
    Lines and keys are held as hashes, to save memory.
    """

    def __init__(self, store: Path) -> None:
        removal.recover(store)
        self._store = store
        self._sizes: dict[Path, int] = {}
        self._stored: set[int] = set()
        self._lines: set[int] = set()
        self._keys: set[int] = set()
        for events in paths.pairs(store):
            self._sizes[events] = events.stat().st_size
            with rewrite.opened(events) as pair:
                present = pair.content.places.keys()
                self._stored.update(
                    hash(text) for text, record in pair.records if cited_by(record) <= present
                )

    def is_new(self, record: Record, privacy: Privacy) -> bool:
        """Note a record that was read, and say whether the store lacks it."""
        masker = masker_for(privacy).for_store(self._store)
        record = record if privacy.content else without_content(record)
        text = encode_record(record, masker, ContentWriter({}))
        line = hash(text)
        if line not in self._stored and b'"full_' in text:
            with suppress(TypeError, UnicodeEncodeError):
                # The writer leaves a long name uncut in a line that is short and holds no secret.
                if not masker.may_change(uncut := msgspec.json.encode(record), record.run):
                    line = hash(uncut)
        self._keys.add(_key(record, parse_timestamp(record.ts)))
        if record.type == END and record.kind and record.name and record.ms is not None:
            self._keys.add(_span_key(record))  # it is the whole span in one record
        if line in self._stored:
            self._lines.add(line)
        return line not in self._stored

    def finish(self) -> None:
        """Remove the stored records that were read again with another text."""
        editors = {
            events: partial(self._edit, size)
            for events, size in self._sizes.items()
            if not pair_info.is_linked(events)
        }
        stale = {events: edit for events, edit in editors.items() if _has_stale(events, edit)}
        removal.replace(self._store, stale, {"by": "import"})

    def _edit(self, size: int, pair: Contents) -> Edit:
        edit = Edit()
        for index, (text, record) in enumerate(pair.records):
            if pair.offsets[index] < size and hash(text) not in self._lines:
                key = _key(record, from_datetime(record.ts))
                if key in self._keys or (_is_of_span(record) and _span_key(record) in self._keys):
                    edit.records[index] = None
        return edit


def _has_stale(events: Path, editor: rewrite.Editor) -> bool:
    with rewrite.opened(events) as pair:
        return bool(editor(pair).records)


def _is_of_span(record: Record) -> bool:
    return record.type in SPAN_TYPES


def _span_key(record: Record) -> int:
    return hash((record.run, record.span, record.origin))


def _key(record: Record, at_us: int) -> int:
    """Records with the same key tie when they are merged."""
    own_id = None if _is_of_span(record) else record.id
    return hash((record.run, record.span, record.origin, record.type, at_us, own_id))
