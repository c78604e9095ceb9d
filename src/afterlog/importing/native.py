"""Importing and exporting afterlog's own records: another store's files, or an export.

An export is one file of both record lines and content lines. Each content line comes before the
records that cite it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import IO, Any

import msgspec

from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.source import BAD_LINE, Source, first_rows
from afterlog.model.limits import LONGEST_JSON
from afterlog.model.records import VERSION, Artifact, Record
from afterlog.model.scopes import join_key
from afterlog.model.times import format_timestamp, from_datetime
from afterlog.storage import lines, paths
from afterlog.storage.content import HEAD, Resolver, content_in
from afterlog.storage.encoding import encode_record
from afterlog.storage.json_values import to_json_fields, to_json_value
from afterlog.storage.masking.masker import Masker
from afterlog.storage.seals import REWRITTEN, SEAL
from afterlog.storage.shared_lists import SharingContentWriter, SharingResolver


class _Envelope(msgspec.Struct):
    """The fields by which a line is recognised as one of our records."""

    v: int
    ts: str
    type: str
    span: str | None = None
    id: str | None = None


def with_content(line: lines.Line, resolve: Callable[[Any], Any]) -> Record:
    """Return a stored record with its content resolved. Unknown fields move into `data`."""
    _, stored = line
    record = Record(**msgspec.structs.asdict(stored))
    record.ts = format_timestamp(from_datetime(stored.ts))
    unknown = {k: v for k, v in lines.to_dict(line).items() if not hasattr(record, k)}
    record.data = to_json_fields(unknown | resolve(record.data or {})) or None
    if record.artifacts:
        record.artifacts = [
            Artifact(artifact.name, artifact.format, to_json_value(resolve(artifact.value)))
            for artifact in record.artifacts
        ]
    return record


def with_shared_lists(
    line: lines.Line, resolve: Callable[[Any], Any], sharing: SharingResolver
) -> Record:
    """Like `with_content`, but a list in `data` that extends another stays a `SharedList`."""
    text, stored = line
    record = with_content((text, msgspec.structs.replace(stored, data=None)), resolve)
    record.data = (record.data or {}) | sharing.resolve(stored.data or {}) or None
    return record


def export_lines(records: Iterable[Record], masker: Masker) -> Iterator[bytes]:
    """Yield the lines of an export: each record, after the content that it needs.

    Content is encoded afresh, since a list in a store may extend one from another run.
    """
    known: dict[str, str] = {}
    for record in records:
        spill, content = SharingContentWriter(known, masker, record.run), list[bytes]()
        line = encode_record(record, masker, spill)
        spill.save(content.append)
        yield b"".join([*content, line, b"\n"])


class _FileIndex:
    """A first pass over the files, for each content line's offset and each run's location."""

    def __init__(self, files: list[IO[bytes]]) -> None:
        self.began: dict[str | None, int] = {}
        self.scopes: dict[str | None, str] = {}
        self.missing: set[str] = set()
        self._content: dict[str, tuple[IO[bytes], int]] = {}
        self.lengths = dict.fromkeys(files, 0)
        self._scan_new_lines()

    def fetch(self, key: str) -> bytes | None:
        """Return the content line with this key, or None after adding the key to `missing`."""
        if key not in self._content:
            self._scan_new_lines()  # the other store may be recording
        if key not in self._content:
            self.missing.add(key)
            return None
        file, offset = self._content[key]
        # The writer asks again for the last records if its files were moved meanwhile.
        with open(file.name, "rb") if file.closed else nullcontext(file) as source:
            source.seek(offset)
            return source.readline()

    def _scan_new_lines(self) -> None:
        for file, offset in self.lengths.items():
            file.seek(offset)
            while text := file.readline(LONGEST_JSON):
                self._scan_line(text, file, offset)
                offset += len(text) if text.endswith(b"\n") or len(text) == LONGEST_JSON else 0
            self.lengths[file] = offset

    def _scan_line(self, text: bytes, file: IO[bytes], offset: int) -> None:
        if content := content_in(text):
            self._content.setdefault(content[0], (file, offset + content[1]))
            return
        for _, record in lines.parse(text)[0]:
            self.began.setdefault(record.run, from_datetime(record.ts))
            if record.scope is not None:
                self.scopes.setdefault(record.run, join_key(record.scope, record.project))


def _recognises(path: Path, head: bytes) -> bool:
    if path.suffix in (paths.CONTENT_SUFFIX, ".zst"):  # content is read by seeking
        return False
    rows = first_rows(path, _Envelope)
    return bool(HEAD.match(head.lstrip())) or any(row.span or row.id for row in rows)


def _read(source: Source) -> Iterator[RunLocation | Record]:
    path = source.path
    if newer := [row.v for row in first_rows(path, _Envelope) if row.v > VERSION]:
        raise FormatError(
            f"it uses format {newer[0]}; this release reads up to {VERSION}. Upgrade afterlog."
        )
    in_store = path.parent.parent.name == paths.TRACES
    folder_scope = paths.folder_scope(path.parent.name) if in_store else None
    with ExitStack() as stack:
        pair = filter(Path.exists, (paths.content_path(path), path))
        files: list[IO[bytes]] = [stack.enter_context(open(name, "rb")) for name in pair]
        index = _FileIndex(files)
        length = index.lengths[files[-1]]
        resolve, sharing = Resolver(index.fetch).resolve, SharingResolver(index.fetch)
        for text in source.lines():
            if HEAD.match(text):
                continue
            parsed, damaged = lines.parse(text)
            if damaged:
                source.skip(BAD_LINE)
            for line in parsed:
                record = line[1]
                if record.type not in (SEAL, REWRITTEN):  # these are about their own files
                    at = from_datetime(record.ts)
                    began = index.began.get(record.run, at) if record.run else at
                    yield RunLocation(began, scope=index.scopes.get(record.run, folder_scope))
                    yield with_shared_lists(line, resolve, sharing)
            if source.offset >= length:
                break  # what came since waits for the next import, so that this one ends
    for _ in index.missing:
        source.skip(f"value missing from {paths.content_path(path).name}")


FORMAT = Format(name="afterlog", recognises=_recognises, read=_read)
