"""OTLP traces in JSON or protobuf: files for import, and request bodies for the receiver."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.decoding import decode
from afterlog.formats.documents import documents, is_json_lines
from afterlog.formats.otlp import json_wire, limits
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.spans import Batch, to_batch
from afterlog.formats.otlp.wire import SpanGroup, WireSpan
from afterlog.formats.source import FRAME_HEADER, Source, read_head
from afterlog.model.ids import hash_text
from afterlog.model.limits import TooLargeError
from afterlog.model.records import Record

Encoding = Literal["json", "protobuf"]

_STANDARD_KEY = rb'"resource_?[sS]pans"\s*:\s*\['
_BATCHES_KEY = rb'"batches"\s*:\s*\[\s*\{\s*"(?:resource|\w+Spans)"'  # as Tempo writes it
_JSON = re.compile(_STANDARD_KEY + b"|" + _BATCHES_KEY)
_JSON_LINE = re.compile(rb"\A\s*[\[{]|\n\{")
_PROTOBUF_IDS = re.compile(rb"\n\x10.{16}\x12\x08", re.DOTALL)


def read_request(body: bytes, encoding: Encoding) -> Batch:
    """Convert the body of an export request to records.

    Raises:
        FormatError: It is not an OTLP trace request.
        TooLargeError: It is over a limit in `limits`.
    """
    size_limits = limits.for_request()
    if encoding == "protobuf":
        groups = _from_protobuf(body, size_limits)
    else:
        try:
            request = decode(body, object, size_limits.values) if body else {}
        except TooLargeError:
            raise
        except ValueError as error:
            raise FormatError(f"it is not valid JSON: {error}") from None
        groups = json_wire.decode(request, size_limits)
    size_limits.check_expansion(groups, len(body))
    return to_batch(groups)


def write_request(sender: SpanGroup, spans: list[WireSpan], encoding: Encoding) -> bytes:
    """Encode spans as the body of an export request, with the resource and library of `sender`."""
    if encoding == "protobuf":
        from afterlog.formats.otlp import protobuf_wire

        return protobuf_wire.encode(sender, spans)
    return b"".join(json_wire.encode(sender, spans))


def _from_protobuf(body: bytes, size_limits: Limits) -> list[SpanGroup]:
    """Decode a protobuf request. Its module is imported here because it needs an optional extra."""
    from afterlog.formats.otlp import protobuf_wire

    return protobuf_wire.decode(body, size_limits)


def _is_protobuf(head: bytes) -> bool:
    """Return whether a file starts like a protobuf request, with or without a length before it."""
    starts = head[:1], head[FRAME_HEADER : FRAME_HEADER + 1]
    return b"\n" in starts and bool(_PROTOBUF_IDS.search(head))


def _recognises(path: Path, head: bytes) -> bool:
    return _is_protobuf(head) or bool(_JSON_LINE.search(head) and _JSON.search(head))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    head = read_head(source.path)
    if not _is_protobuf(head):
        chunks: Iterable[list[Any] | bytes] = documents(source)
        has_many_requests = is_json_lines(source)
    elif has_many_requests := not head.startswith(b"\n"):
        chunks = source.frames()  # as the Collector's file exporter writes them
    else:
        chunks = [source.content()]  # one request, or several that are joined, which read as one
    for chunk in chunks:
        try:
            groups = _decode_chunk(source, chunk)
        except (FormatError, TooLargeError) as error:
            if not has_many_requests:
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


def _decode_chunk(source: Source, chunk: list[Any] | bytes) -> list[SpanGroup]:
    """Decode a request in protobuf, or the JSON requests of one line or document."""
    size_limits = limits.for_file(source.size_on_disk())
    if isinstance(chunk, bytes):
        groups = _from_protobuf(chunk, size_limits)
    else:
        groups, spans = [], 0
        for request in chunk:
            try:
                request_groups = json_wire.decode(request, size_limits)
            except FormatError:
                request_groups = []
            if not request_groups:
                source.skip("request without spans")
            size_limits.check_spans(
                spans := spans + sum(len(group.spans) for group in request_groups)
            )
            groups += request_groups
    size_limits.check_expansion(groups, source.size)
    return groups


def _drop_imported_spans(source: Source, groups: list[SpanGroup]) -> None:
    """Remove the spans that a document already had at an earlier import.

    New spans follow the earlier ones of the same resource and library, though not always at the end
    of the document. Senders are hashed into a few lists, so that the saved progress stays small.
    """
    if source.offset:
        return
    lists: defaultdict[str, list[tuple[str, SpanGroup]]] = defaultdict(list)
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
