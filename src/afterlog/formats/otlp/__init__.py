"""OTLP traces, as JSON or protobuf: files for import, and request bodies for a receiver."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.decoding import decode
from afterlog.formats.documents import documents, has_a_value_a_line
from afterlog.formats.otlp import json_wire, limits
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.spans import Batch, to_batch
from afterlog.formats.otlp.wire import Group, WireSpan
from afterlog.formats.source import FRAME_HEADER, Source, head_of
from afterlog.model.ids import hash_text
from afterlog.model.limits import TooLargeError
from afterlog.model.records import Record

Encoding = Literal["json", "protobuf"]

_JSON = re.compile(
    rb'"(?:resource_?[sS]pans"\s*:\s*\[|batches"\s*:\s*\[\s*\{\s*"(?:resource|\w+Spans)")'
)
_JSON_LINE = re.compile(rb"\A\s*[\[{]|\n\{")
_PROTOBUF_IDS = re.compile(rb"\n\x10.{16}\x12\x08", re.DOTALL)


def read_request(body: bytes, encoding: Encoding) -> Batch:
    """One export request as records, ready for the writer. Raises FormatError or TooLargeError."""
    most = limits.of_request()
    if encoding == "protobuf":
        groups = _from_protobuf(body, most)
    else:
        try:
            request = decode(body, object, most.values) if body else {}
        except TooLargeError:
            raise
        except ValueError as error:
            raise FormatError(f"it is not valid JSON: {error}") from None
        groups = json_wire.decode(request, most)
    most.check_expansion(groups, len(body))
    return to_batch(groups)


def write_request(sender: Group, spans: list[WireSpan], encoding: Encoding) -> bytes:
    if encoding == "protobuf":
        from afterlog.formats.otlp import protobuf_wire

        return protobuf_wire.encode(sender, spans)
    return b"".join(json_wire.encode(sender, spans))


def _from_protobuf(body: bytes, most: Limits) -> list[Group]:
    from afterlog.formats.otlp import protobuf_wire

    return protobuf_wire.decode(body, most)


def _is_protobuf(head: bytes) -> bool:
    starts = head[:1], head[FRAME_HEADER : FRAME_HEADER + 1]
    return b"\n" in starts and bool(_PROTOBUF_IDS.search(head))


def _recognises(path: Path, head: bytes) -> bool:
    return _is_protobuf(head) or bool(_JSON_LINE.search(head) and _JSON.search(head))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    head = head_of(source.path)
    if not _is_protobuf(head):
        pieces: Iterable[list[Any] | bytes] = documents(source)
        has_many = has_a_value_a_line(source)
    elif has_many := not head.startswith(b"\n"):
        pieces = source.frames()  # as the Collector's file exporter writes them
    else:
        pieces = [source.content()]  # one request, or several that are joined, which read as one
    for piece in pieces:
        try:
            groups = _groups(source, piece)
        except (FormatError, TooLargeError) as error:
            if not has_many:
                raise
            source.skip(f"request ({error})")
            continue
        _drop_imported_spans(source, groups)
        batch = to_batch(groups)
        for cause in batch.rejections.elements():
            source.skip(cause)
        for run in batch.runs:
            yield run.place
            yield from run.records


def _groups(source: Source, piece: list[Any] | bytes) -> list[Group]:
    """Decode a request in protobuf, or the JSON requests of one line or document."""
    most = limits.of_file(source.size_on_disk())
    if isinstance(piece, bytes):
        groups = _from_protobuf(piece, most)
    else:
        groups, spans = [], 0
        for request in piece:
            try:
                found = json_wire.decode(request, most)
            except FormatError:
                found = []
            if not found:
                source.skip("request without spans")
            most.check_spans(spans := spans + sum(len(group.spans) for group in found))
            groups += found
    most.check_expansion(groups, source.size)
    return groups


def _drop_imported_spans(source: Source, groups: list[Group]) -> None:
    """Take out the spans that a document already had at an earlier import.

    New spans come after the earlier ones of the same resource and library, if not at the very end.
    Senders are hashed into a few lists, so that what is noted of a file stays small.
    """
    if source.offset:
        return
    lists: defaultdict[str, list[tuple[str, Group]]] = defaultdict(list)
    for group in groups:
        sender = hash_text(repr((group.resource, group.library)))
        lists[sender[0]].append((sender, group))
    for key, members in lists.items():
        spans = [(sender, span) for sender, group in members for span in group.spans]
        imported = source.count_imported(key, spans)
        for _, group in members:
            count = len(group.spans)
            del group.spans[:imported]
            imported = max(0, imported - count)


FORMAT = Format(name="OTLP", recognises=_recognises, read=_read)
