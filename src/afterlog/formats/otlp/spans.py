"""Converting OTLP spans to records."""

import binascii
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from afterlog.formats import genai
from afterlog.formats.base import RunLocation
from afterlog.formats.otlp import codex, gemini, roundtrip, wire
from afterlog.formats.otlp.claude_code import copy_outcomes_to_tools
from afterlog.formats.otlp.wire import SpanGroup, WireSpan
from afterlog.formats.usage import is_unique_id
from afterlog.model.ids import derive_span_id, hash_text
from afterlog.model.labels import LABELS, attribute_labels
from afterlog.model.records import END, MAX_MS, SPAN_TYPES, START, UPDATE, VERSION, Record
from afterlog.model.rows import OPEN_STATUSES
from afterlog.model.scopes import split_key
from afterlog.model.times import format_timestamp

_HEX = re.compile(r"[0-9a-fA-F]+")
_BASE64 = {32: re.compile(r"[A-Za-z0-9+/]{22}=="), 16: re.compile(r"[A-Za-z0-9+/]{11}=")}
_NO_ID = re.compile(r"|0{16,}|A+=+")
"""A short ID may repeat: Ollama has only a thousand."""
_YEAR_NS = 365 * 86_400 * 10**9
_EXPORTED_RESOURCE_KEYS = ("service.name", "host.name", roundtrip.SCOPE)


class RunPart(Struct):
    """The records that a request has for one run, and where to store them."""

    place: RunLocation
    records: list[Record]


class Batch(Struct):
    """The runs in a request. `rejections` counts the spans that were skipped, by cause."""

    runs: list[RunPart]
    rejections: Counter[str]


def to_batch(groups: list[SpanGroup]) -> Batch:
    """Convert decoded spans to records, grouped by run."""
    batch = Batch([], Counter())
    runs: dict[str, list[tuple[WireSpan, SpanGroup]]] = {}
    for group in groups:
        if group.malformed:
            batch.rejections["malformed span"] += group.malformed
        for span in _rewritten(group):
            if _NO_ID.fullmatch(span.trace) or _NO_ID.fullmatch(span.id):
                batch.rejections["span without a trace id or span id"] += 1
            elif not genai.is_placeholder(span.attributes):
                runs.setdefault(span.trace, []).append((span, group))
    batch.runs = [_run_part(trace, spans) for trace, spans in runs.items()]
    return batch


def describe(span: WireSpan) -> genai.MappedSpan:
    """Return a span's kind, name and usage, with all its other fields in `data`."""
    events = [
        (event.name, event.attributes)
        for event in span.events
        if roundtrip.ATTRIBUTE not in event.attributes
    ]
    mapped = genai.map_span(span.name, span.attributes, events)
    if 1 < span.kind < len(wire.KINDS):
        mapped.data["otel.kind"] = wire.KINDS[span.kind]
    if span.message and span.status != wire.ERROR:
        mapped.data["otel.status_message"] = span.message
    for key, value in span.extras.items():
        mapped.data[f"otel.{key}"] = value
    return mapped


def hex_id(text: str, digits: int) -> str:
    """Return an ID in hex. One that is not hex or base64 of the right length is hashed."""
    if _HEX.fullmatch(text) and len(text) in (digits, 16):
        return text.lower().zfill(digits)
    if _BASE64[digits].fullmatch(text):
        return binascii.a2b_base64(text).hex()
    return hash_text("otlp", text)[:digits]


def _rewritten(group: SpanGroup) -> list[WireSpan]:
    """Return a group's spans, with those of coding agents in the shape of their work."""
    if codex.is_codex(group):
        return list(filter(codex.rewrite, group.spans))
    if gemini.is_gemini(group):
        for span in group.spans:
            gemini.rewrite(span)
    return group.spans


def _call_id(mapped: genai.MappedSpan) -> str | None:
    """Return the ID by which a call that is also in a transcript, or sent twice, counts once."""
    if type(call := mapped.data.pop(wire.CALL, None)) is str:
        return call
    response = mapped.data.get("gen_ai.response.id") if mapped.usage else None
    return response if is_unique_id(response) else None


def _run_part(trace: str, spans: list[tuple[WireSpan, SpanGroup]]) -> RunPart:
    run = hex_id(trace, 32)
    groups = {span.id: group for span, group in spans}
    ids = {text: hex_id(text, 16) for text in {*groups, *(span.parent for span, _ in spans)}}
    first, first_group = min(spans, key=lambda pair: (pair[0].parent in groups, pair[0].start_ns))
    location = RunLocation(_start_ns(first) // 1000, scope=_scope(first_group.resource))
    records: list[Record] = []
    for span, group in spans:
        original = roundtrip.pop_from(span.attributes)
        record = _record(run, ids, span)
        if original:
            _restore(original, record)
        if (parent_group := groups.get(span.parent)) is not group:
            record.data = (record.data or {}) | _sender_fields(span, group, parent_group, record)
        if location.scope is not None and (not record.parent or (original and span is first)):
            record.scope, record.project = split_key(location.scope)
        if record.parent and record.ms is not None and not original:
            records.append(record)
        elif not (original and original.stand_in):
            records += _start_and_end(record, span, original)
        if span.events:
            records += _event_records(record, span)
    copy_outcomes_to_tools(records)
    return RunPart(location, records)


def _record(run: str, ids: dict[str, str], span: WireSpan) -> Record:
    """Return the whole span as one end record, which is all that most spans need."""
    mapped = describe(span)
    span_id = ids[span.id]
    if span_id != span.id and span_id == hash_text("otlp", span.id)[:16]:
        mapped.data["otel.span_id"] = span.id
    end_us = span.end_ns // 1000
    ms = (end_us - span.start_ns // 1000) / 1000
    record = Record(
        v=VERSION,
        ts=format_timestamp(end_us),
        type=END,
        run=run,
        span=span_id,
        parent=None if _NO_ID.fullmatch(span.parent) else ids[span.parent],
        kind=mapped.kind,
        name=mapped.name,
        status="ok",
        ms=ms if span.start_ns and 0 <= ms <= MAX_MS else None,
        origin="import",
        call=_call_id(mapped),
        usage=mapped.usage,
        data=mapped.data,
    )
    if span.status == wire.ERROR:
        events = [(event.name, event.attributes) for event in span.events]
        record.status = "error"
        record.error = genai.error_text(span.message, span.attributes, events)
    return record


def _start_and_end(
    full_record: Record, span: WireSpan, original: roundtrip.Original | None
) -> list[Record]:
    """Split a span into two records. A root needs that, as does one unfinished or untimed."""
    began = format_timestamp(_start_ns(span) // 1000)
    start = replace(full_record, ts=began, type=START, status=None, ms=None, error=None)
    end = Record(
        v=VERSION, ts=full_record.ts, type=UPDATE, run=full_record.run, span=full_record.span
    )
    end.origin = "import"
    if not (original or span.end_ns or span.status == wire.ERROR):
        return [start]
    if not (original and original.status in OPEN_STATUSES):
        end.type, end.status, end.ms, end.error = (
            END,
            full_record.status,
            full_record.ms,
            full_record.error,
        )
    is_untimed = original.untimed if original else _start_ns(span) != span.start_ns
    if is_untimed:
        # With no start record, readers know no duration.
        start.type, end.ms = UPDATE, None
    return [start, end]


def _start_ns(span: WireSpan) -> int:
    """Return a span's start, or its end if it has none. Zero counts only in a trace set in 1970."""
    return span.start_ns or (span.end_ns if span.end_ns > _YEAR_NS else 0)


def _restore(original: roundtrip.Original, record: Record) -> None:
    """Put back the fields of a span that afterlog exported."""
    record.kind, record.name = original.kind or record.kind, original.name or record.name
    record.data = original.restore(record.data or {})
    record.usage, record.findings = original.usage, original.findings
    record.artifacts, record.error = original.artifacts or None, original.error
    record.source, record.call, record.writer = original.source, original.call, original.writer
    if original.parent is not None:
        record.parent = hex_id(original.parent, 16) if original.parent else None
    if original.status == "cancelled":
        record.status = original.status


def _sender_fields(
    span: WireSpan, group: SpanGroup, parent_group: SpanGroup | None, full_record: Record
) -> dict[str, Any]:
    """Return the resource and library as `data` fields, where they differ from the parent's."""
    resource, library = group.resource, group.library
    if roundtrip.SCOPE in resource:
        resource = {
            key: value for key, value in resource.items() if key not in _EXPORTED_RESOURCE_KEYS
        }
    context: dict[str, Any] = {}
    if resource and (not parent_group or parent_group.resource != group.resource):
        context["otel.resource"] = resource
    if (
        library
        and library.get("name") != roundtrip.LIBRARY
        and not (parent_group and parent_group.library == library)
    ):
        context["otel.library"] = library
    if not full_record.parent:
        if labels := attribute_labels(resource):  # as labels, they outlive content being off
            own = (full_record.data or {}).get(LABELS)
            context[LABELS] = labels | (own if type(own) is dict else {})
        if "host.name" in resource and "host" not in span.attributes:
            context["host"] = resource["host.name"]
        if full_record.run != span.trace and full_record.run == hash_text("otlp", span.trace)[:32]:
            context["otel.trace_id"] = span.trace
    return context


def _scope(resource: dict[str, Any]) -> str | None:
    name = resource.get(roundtrip.SCOPE) or resource.get("service.name")
    return name if type(name) is str and not name.startswith("unknown_service") else None


def _event_records(full_record: Record, span: WireSpan) -> Iterator[Record]:
    for number, event in enumerate(span.events):
        original = roundtrip.pop_from(event.attributes)
        if genai.is_message_event(event.name) and not original:
            continue
        name = event.name or "event"
        record = Record(
            v=VERSION,
            ts=format_timestamp((event.time_ns or _start_ns(span)) // 1000),
            type=f"user.{name}" if name in SPAN_TYPES else name,
            run=full_record.run,
            span=full_record.span,
            id=derive_span_id("otlp", full_record.run or "", full_record.span or "", str(number)),
            origin="import",
            data=event.attributes or None,
        )
        if original:
            record.id = original.id or record.id
            record.summary, record.source = original.summary, original.source
            record.data = original.restore(event.attributes) or None
            if original.parent is not None:
                record.span = original.parent or None
        yield record
