"""Merging the records of one span, with the same result in any order of arrival."""

from io import StringIO

import msgspec

from afterlog.model.records import END, START, TOKEN_FIELDS, UPDATE, StoredRecord, Usage
from afterlog.model.rows import UNNAMED, Span
from afterlog.model.scopes import join_key
from afterlog.model.times import from_datetime
from afterlog.model.values import NOT_STORED, one_line

PIECE = "streamed_piece"
"""The field in which an update holds `[field, offset, text]`: more of a reply that is streaming."""

_ORIGIN_RANK = {"import": 0, "hook": 1, "http": 2, None: 3}
_TYPE_RANK = {START: 0, UPDATE: 1, END: 2}


def merge(run: str, span_id: str, records: list[StoredRecord]) -> Span:
    """Return the span that these records describe.

    A live record overrides a hook's, and a hook's an imported one. Among records of one origin, the
    later wins. Token counts take the maximum.
    """
    records = _in_override_order(records)
    span = _merge_fields(run, span_id, records)
    start = end = None
    for record in records:
        if record.type == START:
            start = record
        elif record.type == END:
            end = record
        elif record.ms is not None:  # it has lasted this long so far: an earlier end was premature
            end = None
    if PIECE in span.data:
        rest = {key: value for key, value in span.data.items() if key != PIECE}
        span.data = rest if end else rest | _join_pieces(records)
    if end is None:
        span.start_us = from_datetime(start.ts if start else min(record.ts for record in records))
        span.end_us = from_datetime(max(record.ts for record in records))
        return span
    span.status, span.error, span.duration_ms = end.status or "ok", end.error, end.ms
    if end.ms is not None:
        length = round(end.ms * 1000)
        span.start_us = from_datetime(start.ts) if start else from_datetime(end.ts) - length
        span.end_us = span.start_us + length
    elif start:
        span.start_us = from_datetime(start.ts)
        span.end_us = from_datetime(end.ts if end.ts > start.ts else start.ts)
        span.duration_ms = (span.end_us - span.start_us) / 1000
    else:
        span.start_us = from_datetime(min(record.ts for record in records))
        span.end_us = from_datetime(end.ts)
    return span


def max_usage(first: Usage, second: Usage) -> Usage:
    """Merge two reports of one call's usage. Counts only grow while a reply streams."""
    pairs = ((getattr(first, field), getattr(second, field)) for field in TOKEN_FIELDS)
    counts = (b if a is None else a if b is None else max(a, b) for a, b in pairs)
    return Usage(
        **dict(zip(TOKEN_FIELDS, counts, strict=True)), partial=first.partial & second.partial
    )


def _join_pieces(records: list[StoredRecord]) -> dict[str, str]:
    """Return the texts that had streamed. Each piece replaces whatever follows its offset."""
    texts: dict[str, StringIO] = {}
    for record in records:
        match record.data and record.data.get(PIECE):
            case [str(field), int(offset), str(piece)]:
                text = texts.setdefault(field, StringIO(newline=""))
                text.seek(max(0, min(offset, text.tell())))
                text.write(piece)
                text.truncate()
    return {field: text.getvalue() for field, text in texts.items()}


def _in_override_order(records: list[StoredRecord]) -> list[StoredRecord]:
    """Return the records in the order in which each overrides those before it."""
    before = None
    for after in records:
        if before and (before.origin != after.origin or before.ts >= after.ts):
            # The encoded record settles a tie, so that the order of arrival never does.
            return sorted(
                records,
                key=lambda r: (
                    _ORIGIN_RANK[r.origin],
                    r.ts,
                    _TYPE_RANK[r.type],
                    msgspec.json.encode(r),
                ),
            )
        before = after
    return records


def _merge_fields(run: str, span_id: str, records: list[StoredRecord]) -> Span:
    """Return a span with every field but its times and its outcome."""
    span = Span(run, span_id, 0, 0)
    for record in records:
        # A hook sees a call before the transcript says where it belongs.
        is_hook = record.origin == "hook"
        if record.parent and not (is_hook and span.parent):
            span.parent = record.parent
        if record.kind:
            span.kind = record.kind
        if record.name and not (is_hook and span.name != UNNAMED):
            span.name = record.name
        if record.data:
            span.data = span.data | record.data if span.data else record.data
        if record.usage:
            span.usage = max_usage(span.usage, record.usage) if span.usage else record.usage
        if record.findings is not None:
            span.findings = record.findings
        if record.artifacts:
            named = {artifact.name: artifact for artifact in (*span.artifacts, *record.artifacts)}
            span.artifacts = tuple(named.values())
        if record.source:
            span.source = record.source
        if record.scope is not None:
            span.scope = join_key(record.scope, record.project)
        if record.call:
            span.call = record.call
        if record.writer:
            span.writer = record.writer
    if span.data.get("logfire.msg_template") == span.name:  # such as `turn {i}`
        message = span.label("logfire.msg")
        span.name = one_line(message, 200) if message and message != NOT_STORED else span.name
    if (origin := records[-1].origin) == "http":
        span.sent = True
    elif origin:
        span.origin = origin
    return span
