"""Editing a file pair by writing a new one. A line that is not edited keeps its bytes."""

import io
import os
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct, field

from afterlog.model.ids import new_span_id
from afterlog.model.records import VERSION, Record
from afterlog.model.times import format_timestamp, now
from afterlog.storage import lines, paths, seals
from afterlog.storage.content_file import ContentFile, cited_by, is_json, keys_in
from afterlog.storage.lines import Line

_ALWAYS_NOTED = ("delete", "redact")


class PairContents:
    """What a pair holds, but for its seals.

    records: Each record with its own bytes, in the order of the file.
    offsets: Where the line of each record starts.
    unreadable: Lines and parts of lines that are no record of this release's format.
    """

    def __init__(self, events: Iterable[bytes], content: ContentFile) -> None:
        self.records: list[Line] = []
        self.offsets: list[int] = []
        self.unreadable: list[bytes] = []
        self.content = content
        offset = 0
        for text in events:
            parsed, skipped = lines.parse(text)
            if skipped:
                rest = text.removeprefix(BOM_UTF8)
                for record_text, _ in parsed:
                    rest = rest.replace(record_text, b"")
                self.unreadable.append(rest.strip())
            for line in parsed:
                if line[1].type != seals.SEAL:
                    self.records.append(line)
                    self.offsets.append(offset)
            offset += len(text)


class Edit(Struct):
    """The changes to one pair.

    records: The new line of a record, by its index, or None to remove it.
    unreadable: The same for the unreadable lines.
    content: The content lines that the new records cite, by key.
    """

    records: dict[int, bytes | None] = {}
    unreadable: dict[int, bytes | None] = {}
    content: dict[str, bytes] = {}


class Changes(Struct):
    """What editing some pairs did or would do.

    leftovers: Torn lines, and content that no record cited.
    sealed: How many of the pairs had seals.
    """

    files: list[str] = []
    runs: set[str] = field(default_factory=set)
    records: int = 0
    leftovers: int = 0
    bytes: int = 0
    sealed: int = 0

    def add(self, other: "Changes") -> None:
        self.files += other.files
        self.runs |= other.runs
        self.records += other.records
        self.leftovers += other.leftovers
        self.bytes += other.bytes
        self.sealed += other.sealed


Editor = Callable[[PairContents], Edit]


@contextmanager
def read_pair(events: Path) -> Iterator[PairContents]:
    """Read a pair. Events are read first, since content is written before what refers to it."""
    with open(events, "rb") as file:
        texts = file.readlines()
    content: IO[bytes]
    try:
        content = open(paths.content_path(events), "rb")  # noqa: SIM115
    except FileNotFoundError:
        content = io.BytesIO()
    with content:
        yield PairContents(texts, ContentFile(content))


def leftovers(pair: PairContents) -> int:
    """Count the content lines that are torn or unreferenced, as after a writer was killed."""
    needed = pair.content.needed(_cited(pair, Edit()))
    unused = pair.content.places.keys() - needed - pair.content.prefixes(needed)
    return len(unused) + pair.content.torn


def preview(events: Path, editor: Editor) -> Changes:
    """Return what `stage` would change. `files` is empty if that is nothing."""
    with read_pair(events) as pair:
        edit = editor(pair)
        changes = _changes(events, pair, edit)
        if changes.files:
            changes.sealed = any(seals.seals_in(events))
            changes.bytes = paths.pair_size(events) - _write(pair, edit, len, len)
    return changes


def stage(events: Path, editor: Editor, note: Mapping[str, str]) -> Changes:
    """Write the edited copy of a retired pair, under names that readers pass over.

    It is sealed if the pair was. It ends with an event that holds `note`, unless it is unsealed and
    the command is routine upkeep.
    """
    verdict = seals.verify(events)
    new_events, new_content = paths.staged(events)
    with (
        read_pair(events) as pair,
        open(new_events, "wb", opener=paths.private_opener) as events_file,
        open(new_content, "wb", opener=paths.private_opener) as content_file,
    ):
        edit = editor(pair)
        changes = _changes(events, pair, edit)
        size = _write(pair, edit, events_file.write, content_file.write)
        changes.bytes, changes.sealed = paths.pair_size(events) - size, bool(verdict.seals)
        data = {**note, "records": changes.records, **seals.summary(verdict)}
        event = Record(
            v=VERSION, ts=format_timestamp(now()), type=seals.REWRITTEN, id=new_span_id()
        )
        event.data = data
        if verdict.seals or note["by"] in _ALWAYS_NOTED:
            events_file.write(msgspec.json.encode(event) + b"\n")
        content_file.flush()
        events_file.flush()
        if verdict.seals:
            events_file.write(seals.first_seal(new_events, new_content))
            events_file.flush()
        os.fsync(content_file.fileno())
        os.fsync(events_file.fileno())
    return changes


def _changes(events: Path, pair: PairContents, edit: Edit) -> Changes:
    runs = {run for index in edit.records if (run := pair.records[index][1].run)}
    count = len(edit.unreadable) + leftovers(pair)
    files = [f"{events.parent.name}/{events.name}"] if edit.records or count else []
    return Changes(files, runs, len(edit.records), count)


def _write(
    pair: PairContents, edit: Edit, events: Callable[[bytes], int], content: Callable[[bytes], int]
) -> int:
    """Write the edited pair through these two functions, and return its size."""
    texts = [edit.records.get(index, text) for index, (text, _) in enumerate(pair.records)]
    texts += [edit.unreadable.get(index, text) for index, text in enumerate(pair.unreadable)]
    sizes = [events(text + b"\n") for text in texts if text]
    sizes += map(content, edit.content.values())
    needed = pair.content.needed(_cited(pair, edit))
    pair.content.copy(needed, lambda line: sizes.append(content(line)), edit.content)
    return sum(sizes)


def _cited(pair: PairContents, edit: Edit) -> Iterator[str]:
    """Yield the content keys that the lines which stay refer to."""
    for index, (text, record) in enumerate(pair.records):
        if index not in edit.records and b"sha256" in text:
            yield from cited_by(record)
    for index, text in enumerate(pair.unreadable):
        if index not in edit.unreadable and is_json(text):
            yield from keys_in(msgspec.json.decode(text))
