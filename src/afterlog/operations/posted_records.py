"""Records as another program sends them: checked, and completed with what it may leave out."""

import binascii
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from afterlog.formats.decoding import decode
from afterlog.model.errors import UsageError
from afterlog.model.ids import derive_run_id, derive_span_id, is_run_id
from afterlog.model.labels import LABELS, check_name, to_labels
from afterlog.model.limits import check_values
from afterlog.model.records import (
    MAX_MS,
    SPAN_TYPES,
    START,
    Artifact,
    Finding,
    Kind,
    Outcome,
    Record,
    Usage,
)
from afterlog.model.times import format_timestamp, now, parse_timestamp
from afterlog.model.values import Binary
from afterlog.storage.json_values import to_json_value

MAX_RECORDS = 100_000

_SpanId = Annotated[str, Meta(pattern="^(?!0{16})[0-9a-fA-F]{16}$", max_length=16)]
_ShortText = Annotated[str, Meta(min_length=1, max_length=200)]
_SEAL = "trace.seal"
_NDJSON_START = re.compile(
    rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{"
)  # within one JSON value, no { follows a }
_NON_BLANK_LINE = re.compile(rb"\S[^\n]*")


class PostedUsage(Usage, forbid_unknown_fields=True, frozen=True):
    """`input` is uncached. A count under another name is refused, since it would be lost."""


class PostedArtifact(Struct):
    """With no `format`, a string is text and anything else is JSON. Bytes are sent as base64."""

    name: _ShortText
    value: Any
    format: Literal["text", "json", "bytes"] | None = None


class PostedRecord(Struct, kw_only=True):
    """A record. Without `ts`, it gets the time of its arrival. Other fields move into `data`.

    A span's records need `span` and `run`. That is an id or, as in `AFTERLOG_RUN`, any name.
    They label their run with an object `labels`, as does an event of the type `labels`.
    """

    v: Literal[1] = 1
    ts: Annotated[str, Meta(extra_json_schema={"format": "date-time"})] | None = None
    type: _ShortText
    run: _ShortText | None = None
    span: _SpanId | None = None
    parent: _SpanId | None = None
    id: _ShortText | None = None
    kind: Kind | None = None
    name: str | None = None
    status: Outcome | None = None
    ms: Annotated[float, Meta(ge=0, le=MAX_MS)] | None = None
    error: str | None = None
    summary: str | None = None
    source: str | None = None
    scope: _ShortText | None = None
    project: Annotated[str, Meta(pattern="^[0-9a-f]{8}$", max_length=8)] | None = None
    call: _ShortText | None = None
    usage: PostedUsage | None = None
    findings: list[Finding] | None = None
    artifacts: Annotated[list[PostedArtifact], Meta(max_length=8)] | None = None
    data: dict[str, Any] | None = None


_FIELDS = frozenset(PostedRecord.__struct_fields__)
EVENT_FIELDS = {
    "v",
    "ts",
    "type",
    "run",
    "span",
    "id",
    "summary",
    "source",
    "scope",
    "project",
    "data",
}
_RESERVED_FIELDS = ("writer", "origin")


def read_records(body: bytes) -> list[Record]:
    """Parse one record, a list of them, or one a line. Raise UsageError if any is not valid."""
    records: list[Record] = []
    arrival, repeats = now(), Counter[str]()
    for location, row in _json_rows(body.removeprefix(BOM_UTF8)):
        if len(records) == MAX_RECORDS:
            raise UsageError(f"Send at most {MAX_RECORDS:,} records at once. Nothing was written.")
        try:
            record = _to_record(row, arrival + len(records))
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{location} is not valid: {error}. Nothing was written.") from None
        if record.type not in SPAN_TYPES and not record.id:
            # A request that is sent again gives the same ids,
            # and equal records in it get different ones.
            content_hash = derive_span_id(record.ts, ascii(to_json_value(row)))
            repeats[content_hash] += 1
            record.id = derive_span_id(content_hash, str(repeats[content_hash]))
        records.append(record)
    return records


def _json_rows(body: bytes) -> Iterator[tuple[str, object]]:
    """Yield each JSON value in the body, with the words that locate it in an error message."""
    check_values(body)
    if _NDJSON_START.match(body):
        number, counted_to = 1, 0
        for line in _NON_BLANK_LINE.finditer(body):
            number, counted_to = number + body.count(b"\n", counted_to, line.start()), line.end()
            yield f"Line {number}", _decode(line[0], f"Line {number}")
        return
    match _decode(body, "The body"):
        case {"type": _} as row:
            yield "The record", row
        case list(rows) | {"records": list(rows)} | {"events": list(rows)}:
            yield from ((f"Record {number}", row) for number, row in enumerate(rows, 1))
        case other:
            yield "The record", other


def _decode(text: bytes, location: str) -> object:
    try:
        return decode(text, object)
    except ValueError as error:
        raise UsageError(f"{location} is not JSON: {error}. Nothing was written.") from None


def _to_record(row: object, arrival: int) -> Record:
    """Validate and complete a posted record. Raise ValueError if it is not valid."""
    if not isinstance(row, dict):
        raise ValueError("a record is a JSON object")
    known_fields = _FIELDS if str(row.get("type")) in SPAN_TYPES else EVENT_FIELDS
    posted = msgspec.convert({key: row[key] for key in row.keys() & known_fields}, PostedRecord)
    name = None if not posted.run or is_run_id(posted.run.lower()) else posted.run
    if name:
        run: str | None = derive_run_id("named", name)
    else:
        run = posted.run and posted.run.lower()
    if posted.type == _SEAL:
        raise ValueError(f"only afterlog itself writes {posted.type}")
    if posted.type in SPAN_TYPES and not (run and posted.span):
        raise ValueError(f"{posted.type} needs `run` and `span`")
    if posted.span and not run:
        raise ValueError("`span` needs `run`")
    data = {k: v for k, v in row.items() if k not in known_fields and k not in _RESERVED_FIELDS}
    if posted.type in (*SPAN_TYPES, "labels") and type(data.get("labels")) is dict:
        data[LABELS] = _labels(data.pop("labels"), run)
    if name and posted.type == START and not posted.parent:
        data["run_name"] = name
    return msgspec.structs.replace(
        Record(**msgspec.structs.asdict(posted)),
        ts=format_timestamp(arrival if posted.ts is None else _parse_ts(posted.ts)),
        run=run,
        span=posted.span and posted.span.lower(),
        parent=posted.parent and posted.parent.lower(),
        id=None if posted.type in SPAN_TYPES else posted.id and _event_id(posted.id, run),
        origin="http",
        artifacts=[_artifact(artifact) for artifact in posted.artifacts or ()] or None,
        data=data | (posted.data or {}) or None,
    )


def _labels(given: dict[str, object], run: str | None) -> dict[str, str]:
    if not run:
        raise ValueError("`labels` needs `run`")
    for key, value in given.items():
        try:
            check_name(key, "a label's key")
        except UsageError as error:
            raise ValueError(str(error).rstrip(".")) from None
        if isinstance(value, list | dict):
            raise ValueError(f"the label {key!r} must be text, a number or a boolean")
    return to_labels(given)


def _parse_ts(ts: str) -> int:
    try:
        instant = parse_timestamp(ts)
    except ValueError:
        raise ValueError("`ts` must be a time such as 2027-01-02T08:45:01.120Z") from None
    if instant < 0:
        raise ValueError("`ts` is before 1970")
    return instant


def _event_id(given: str, run: str | None) -> str:
    """Return the id to store. Ids are stored unmasked, so free text is hashed."""
    is_own_format = len(given) == 16 and is_run_id(given * 2)
    return given if is_own_format else derive_span_id("sent", run or "", given)


def _artifact(posted: PostedArtifact) -> Artifact:
    text = isinstance(posted.value, str)
    kind = posted.format or ("text" if text else "json")
    if kind != "json" and not text:
        raise ValueError(f"the value of a {kind} artifact must be a string")
    if kind == "bytes":
        return Artifact(
            posted.name, kind, Binary(binascii.a2b_base64(posted.value, strict_mode=True))
        )
    return Artifact(posted.name, kind, to_json_value(posted.value))
