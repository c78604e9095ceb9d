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

MOST_RECORDS = 100_000

_SpanId = Annotated[str, Meta(pattern="^(?!0{16})[0-9a-fA-F]{16}$", max_length=16)]
_Word = Annotated[str, Meta(min_length=1, max_length=200)]
_SEAL = "trace.seal"
_LINES = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\{")  # within one JSON value, no { follows a }
_FILLED_LINE = re.compile(rb"\S[^\n]*")


class SentUsage(Usage, forbid_unknown_fields=True, frozen=True):
    """`input` is uncached. A count under another name is refused, since it would be lost."""


class SentArtifact(Struct):
    """With no `format`, a string is text and anything else is JSON. Bytes are sent as base64."""

    name: _Word
    value: Any
    format: Literal["text", "json", "bytes"] | None = None


class Sent(Struct, kw_only=True):
    """A record. Without `ts`, it gets the time of its arrival. Other fields move into `data`.

    A span's records need `span` and `run`. That is an id or, as in `AFTERLOG_RUN`, any name.
    """

    v: Literal[1] = 1
    ts: Annotated[str, Meta(extra_json_schema={"format": "date-time"})] | None = None
    type: _Word
    run: _Word | None = None
    span: _SpanId | None = None
    parent: _SpanId | None = None
    id: _Word | None = None
    kind: Kind | None = None
    name: str | None = None
    status: Outcome | None = None
    ms: Annotated[float, Meta(ge=0, le=MAX_MS)] | None = None
    error: str | None = None
    summary: str | None = None
    source: str | None = None
    scope: _Word | None = None
    project: Annotated[str, Meta(pattern="^[0-9a-f]{8}$", max_length=8)] | None = None
    call: _Word | None = None
    usage: SentUsage | None = None
    findings: list[Finding] | None = None
    artifacts: Annotated[list[SentArtifact], Meta(max_length=8)] | None = None
    data: dict[str, Any] | None = None


_FIELDS = frozenset(Sent.__struct_fields__)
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
_NOT_THE_SENDERS = ("writer", "origin")


def read_records(body: bytes) -> list[Record]:
    """One record, a list of them, or one a line. One bad record refuses them all."""
    records: list[Record] = []
    arrival, repeats = now(), Counter[str]()
    for place, row in _rows(body.removeprefix(BOM_UTF8)):
        if len(records) == MOST_RECORDS:
            raise UsageError(f"Send at most {MOST_RECORDS:,} records at once. Nothing was written.")
        try:
            record = _record(row, arrival + len(records))
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{place} is not valid: {error}. Nothing was written.") from None
        if record.type not in SPAN_TYPES and not record.id:
            # A request that is sent again gives the same ids, and twins within it stay apart.
            same = derive_span_id(record.ts, ascii(to_json_value(row)))
            repeats[same] += 1
            record.id = derive_span_id(same, str(repeats[same]))
        records.append(record)
    return records


def _rows(body: bytes) -> Iterator[tuple[str, object]]:
    check_values(body)
    if _LINES.match(body):
        number, counted = 1, 0
        for line in _FILLED_LINE.finditer(body):
            number, counted = number + body.count(b"\n", counted, line.start()), line.end()
            yield f"Line {number}", _json(line[0], f"Line {number}")
        return
    match _json(body, "The body"):
        case {"type": _} as row:
            yield "The record", row
        case list(rows) | {"records": list(rows)} | {"events": list(rows)}:
            yield from ((f"Record {number}", row) for number, row in enumerate(rows, 1))
        case other:
            yield "The record", other


def _json(text: bytes, place: str) -> object:
    try:
        return decode(text, object)
    except ValueError as error:
        raise UsageError(f"{place} is not JSON: {error}. Nothing was written.") from None


def _record(row: object, arrival: int) -> Record:
    if not isinstance(row, dict):
        raise ValueError("a record is a JSON object")
    own = _FIELDS if str(row.get("type")) in SPAN_TYPES else EVENT_FIELDS
    sent = msgspec.convert({key: row[key] for key in row.keys() & own}, Sent)
    name = None if not sent.run or is_run_id(sent.run.lower()) else sent.run
    run = derive_run_id("named", name) if name else sent.run and sent.run.lower()
    if sent.type == _SEAL:
        raise ValueError(f"only afterlog itself writes {sent.type}")
    if sent.type in SPAN_TYPES and not (run and sent.span):
        raise ValueError(f"{sent.type} needs `run` and `span`")
    if sent.span and not run:
        raise ValueError("`span` needs `run`")
    data = {k: v for k, v in row.items() if k not in own and k not in _NOT_THE_SENDERS}
    if name and sent.type == START and not sent.parent:
        data["run_name"] = name
    return msgspec.structs.replace(
        Record(**msgspec.structs.asdict(sent)),
        ts=format_timestamp(arrival if sent.ts is None else _instant(sent.ts)),
        run=run,
        span=sent.span and sent.span.lower(),
        parent=sent.parent and sent.parent.lower(),
        id=None if sent.type in SPAN_TYPES else sent.id and _event_id(sent.id, run),
        origin="http",
        artifacts=[_artifact(one) for one in sent.artifacts or ()] or None,
        data=data | (sent.data or {}) or None,
    )


def _instant(ts: str) -> int:
    try:
        instant = parse_timestamp(ts)
    except ValueError:
        raise ValueError("`ts` must be a time such as 2027-01-02T08:45:01.120Z") from None
    if instant < 0:
        raise ValueError("`ts` is before 1970")
    return instant


def _event_id(given: str, run: str | None) -> str:
    """Ids are stored unmasked, so free text is hashed."""
    ours = len(given) == 16 and is_run_id(given * 2)
    return given if ours else derive_span_id("sent", run or "", given)


def _artifact(sent: SentArtifact) -> Artifact:
    text = isinstance(sent.value, str)
    form = sent.format or ("text" if text else "json")
    if form != "json" and not text:
        raise ValueError(f"the value of a {form} artifact must be a string")
    if form == "bytes":
        return Artifact(sent.name, form, Binary(binascii.a2b_base64(sent.value, strict_mode=True)))
    return Artifact(sent.name, form, to_json_value(sent.value))
