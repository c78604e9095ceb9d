"""OTLP spans as records."""

import binascii
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from afterlog.formats import genai
from afterlog.formats.base import RunLocation
from afterlog.formats.otlp import exact, wire
from afterlog.formats.otlp.claude_code import pass_up_outcomes
from afterlog.formats.otlp.wire import Group, WireSpan
from afterlog.model.ids import derive_span_id, hash_text
from afterlog.model.records import END, MAX_MS, SPAN_TYPES, START, UPDATE, VERSION, Record
from afterlog.model.rows import OPEN_STATUSES
from afterlog.model.scopes import split_key
from afterlog.model.times import format_timestamp

_HEX = re.compile(r"[0-9a-fA-F]+")
_BASE64 = {32: re.compile(r"[A-Za-z0-9+/]{22}=="), 16: re.compile(r"[A-Za-z0-9+/]{11}=")}
_NO_ID = re.compile(r"|0{16,}|A+=+")
_YEAR_NS = 365 * 86_400 * 10**9
_OWN_RESOURCE = ("service.name", "host.name", exact.SCOPE)


class RunPart(Struct):
    """The records that a request has for one run. The place names no scope if no service does."""

    place: RunLocation
    records: list[Record]


class Batch(Struct):
    """A request's runs. `rejections` counts the spans that could not be taken, by cause."""

    runs: list[RunPart]
    rejections: Counter[str]


def to_batch(groups: list[Group]) -> Batch:
    batch = Batch([], Counter())
    runs: dict[str, list[tuple[WireSpan, Group]]] = {}
    for group in groups:
        if group.malformed:
            batch.rejections["malformed span"] += group.malformed
        for span in group.spans:
            if _NO_ID.fullmatch(span.trace) or _NO_ID.fullmatch(span.id):
                batch.rejections["span without a trace id or span id"] += 1
            elif not genai.is_placeholder(span.attributes):
                runs.setdefault(span.trace, []).append((span, group))
    batch.runs = [_run_part(trace, spans) for trace, spans in runs.items()]
    return batch


def describe(span: WireSpan) -> genai.Mapped:
    """What a span is, with all that it says of itself in `data`."""
    events = [(e.name, e.attributes) for e in span.events if exact.ATTRIBUTE not in e.attributes]
    mapped = genai.map_span(span.name, span.attributes, events)
    if 1 < span.kind < len(wire.KINDS):
        mapped.data["otel.kind"] = wire.KINDS[span.kind]
    if span.message and span.status != wire.ERROR:
        mapped.data["otel.status_message"] = span.message
    for key, value in span.extras.items():
        mapped.data[f"otel.{key}"] = value
    return mapped


def own_id(text: str, digits: int) -> str:
    """An id in hex. One that is neither hex nor base64 of the right length is hashed."""
    if _HEX.fullmatch(text) and len(text) in (digits, 16):
        return text.lower().zfill(digits)
    if _BASE64[digits].fullmatch(text):
        return binascii.a2b_base64(text).hex()
    return hash_text("otlp", text)[:digits]


def _run_part(trace: str, spans: list[tuple[WireSpan, Group]]) -> RunPart:
    run = own_id(trace, 32)
    groups = {span.id: group for span, group in spans}
    ids = {text: own_id(text, 16) for text in {*groups, *(span.parent for span, _ in spans)}}
    first, origin = min(spans, key=lambda pair: (pair[0].parent in groups, pair[0].start_ns))
    place = RunLocation(_start_ns(first) // 1000, scope=_scope(origin.resource))
    records: list[Record] = []
    for span, group in spans:
        own = exact.take(span.attributes)
        record = _record(run, ids, span)
        if own:
            _restore(own, record)
        if (above := groups.get(span.parent)) is not group:
            record.data = (record.data or {}) | _context(span, group, above, record)
        if place.scope is not None and (not record.parent or (own and span is first)):
            record.scope, record.project = split_key(place.scope)
        if record.parent and record.ms is not None and not own:
            records.append(record)
        elif not (own and own.stand_in):
            records += _start_and_end(record, span, own)
        if span.events:
            records += _event_records(record, span)
    pass_up_outcomes(records)
    return RunPart(place, records)


def _record(run: str, ids: dict[str, str], span: WireSpan) -> Record:
    """The whole span as an end, which is all that most spans need."""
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
        usage=mapped.usage,
        data=mapped.data,
    )
    if span.status == wire.ERROR:
        events = [(event.name, event.attributes) for event in span.events]
        record.status = "error"
        record.error = genai.error_text(span.message, span.attributes, events)
    return record


def _start_and_end(whole: Record, span: WireSpan, own: exact.Exact | None) -> list[Record]:
    """For a span that names its run's scope, has not ended, or lacks one of its times."""
    began = format_timestamp(_start_ns(span) // 1000)
    start = replace(whole, ts=began, type=START, status=None, ms=None, error=None)
    end = Record(v=VERSION, ts=whole.ts, type=UPDATE, run=whole.run, span=whole.span)
    end.origin = "import"
    if not (own or span.end_ns or span.status == wire.ERROR):
        return [start]
    if not (own and own.status in OPEN_STATUSES):
        end.type, end.status, end.ms, end.error = END, whole.status, whole.ms, whole.error
    if own.untimed if own else _start_ns(span) != span.start_ns:
        # With no start record, readers know no duration.
        start.type, end.ms = UPDATE, None
    return [start, end]


def _start_ns(span: WireSpan) -> int:
    """Zero is a missing time, except in a made-up trace whose clock starts there."""
    return span.start_ns or (span.end_ns if span.end_ns > _YEAR_NS else 0)


def _restore(own: exact.Exact, record: Record) -> None:
    record.kind, record.name = own.kind or record.kind, own.name or record.name
    record.data = own.restore(record.data or {})
    record.usage, record.findings = own.usage, own.findings
    record.artifacts, record.error = own.artifacts or None, own.error
    record.source, record.call, record.writer = own.source, own.call, own.writer
    if own.parent is not None:
        record.parent = own_id(own.parent, 16) if own.parent else None
    if own.status == "cancelled":
        record.status = own.status


def _context(span: WireSpan, group: Group, above: Group | None, whole: Record) -> dict[str, Any]:
    """The resource and library, where they are not those of the span's parent."""
    resource, library = group.resource, group.library
    if exact.SCOPE in resource:
        resource = {key: value for key, value in resource.items() if key not in _OWN_RESOURCE}
    context: dict[str, Any] = {}
    if resource and (not above or above.resource != group.resource):
        context["otel.resource"] = resource
    if (
        library
        and library.get("name") != exact.LIBRARY
        and not (above and above.library == library)
    ):
        context["otel.library"] = library
    if not whole.parent:
        if "host.name" in resource and "host" not in span.attributes:
            context["host"] = resource["host.name"]
        if whole.run != span.trace and whole.run == hash_text("otlp", span.trace)[:32]:
            context["otel.trace_id"] = span.trace
    return context


def _scope(resource: dict[str, Any]) -> str | None:
    name = resource.get(exact.SCOPE) or resource.get("service.name")
    return name if type(name) is str and not name.startswith("unknown_service") else None


def _event_records(whole: Record, span: WireSpan) -> Iterator[Record]:
    for number, event in enumerate(span.events):
        own = exact.take(event.attributes)
        if genai.is_message_event(event.name) and not own:
            continue
        name = event.name or "event"
        record = Record(
            v=VERSION,
            ts=format_timestamp((event.time_ns or _start_ns(span)) // 1000),
            type=f"user.{name}" if name in SPAN_TYPES else name,
            run=whole.run,
            span=whole.span,
            id=derive_span_id("otlp", whole.run or "", whole.span or "", str(number)),
            origin="import",
            data=event.attributes or None,
        )
        if own:
            record.id = own.id or record.id
            record.summary, record.source = own.summary, own.source
            record.data = own.restore(event.attributes) or None
            if own.parent is not None:
                record.span = own.parent or None
        yield record
