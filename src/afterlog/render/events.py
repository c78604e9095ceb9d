"""Renders records one to a line, in a compact form or as logfmt."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from afterlog.model.catalog import CATALOG, EventType, describe
from afterlog.model.ids import short_id
from afterlog.model.records import END, SPAN_TYPES, START
from afterlog.model.rows import Event
from afterlog.model.times import parse_timestamp
from afterlog.model.values import is_ref, main_argument, one_line, text_of
from afterlog.render import units
from afterlog.render.text import Line, Styled

_NEEDS_NO_QUOTES = re.compile(r"[\w./:@+-]+")
_NOT_IN_A_KEY = re.compile(r"[^\w.-]")
_MAX_CACHED_NAMES = 10_000


def event_text(event: Event, catalog: Mapping[str, EventType]) -> str:
    """Return an event's own summary or, if it has none, its data as the catalog displays it."""
    summary = event.summary
    return one_line(summary, 500) if summary else describe(event.type, event.data, catalog)


def compact_lines(
    records: Iterable[dict[str, Any]],
    catalog: Mapping[str, EventType] = CATALOG,
    *,
    narrow: bool = False,
) -> Iterator[Line]:
    """Render each record as its time, run, span, type and a short description.

    On a `narrow` screen, the day and the run get a line of their own when they change.
    """
    heading = None
    names: dict[object, str] = {}  # an end record has no name of its own
    for record in records:
        kind, data, span = record["type"], record.get("data") or {}, record.get("span") or ""
        if kind == START and len(names) < _MAX_CACHED_NAMES:
            names[span] = record.get("name") or ""
        name = names.pop(span, "") if kind == END else names.get(span, "")
        timestamp = units.local_time(parse_timestamp(record["ts"]), "%Y-%m-%d %H:%M:%S.%f")[:-3]
        details = (
            _span_record(record, record.get("name") or name, data)
            if kind in SPAN_TYPES
            else [event_text(Event("", 0, kind, data=data, summary=record.get("summary")), catalog)]
        )
        run, prefix = short_id(record.get("run") or "-"), f"{span[:6] or '-':6} "
        if narrow and heading != (timestamp[:10], run):
            heading = (timestamp[:10], run)
            yield Line(
                Styled(timestamp[:10] + (f"  run {run}" if record.get("run") else ""), "bold")
            )
        prefix = f"{timestamp[11:19]} {prefix}" if narrow else f"{timestamp} {run:8} {prefix}"
        lines = 3 if record.get("error") else 1
        style = "dim" if kind in SPAN_TYPES else "cyan"
        yield Line([Styled(prefix, "dim"), Styled(f"{kind:11}", style), " ", *details], lines=lines)


def logfmt_lines(records: Iterable[dict[str, Any]]) -> Iterator[Line]:
    """Render each field as `key=value`. Keys of `data` keep that prefix, so none poses as ours."""
    for record in records:
        pairs = (f"{key}={_logfmt_value(value)}" for key, value in _flatten(record))
        yield Line(" ".join(pairs), never_cut=True)


def _span_record(record: dict[str, Any], name: str, data: dict[str, Any]) -> list[str | Styled]:
    """Describe a span's start, update or end record."""
    if record["type"] == START:
        kind = record.get("kind") or "step"
        argument = data.get("model") if kind == "model" else main_argument(data)
        label = Styled(kind, units.KIND_STYLES.get(kind, "dim"))
        return [label, f" {one_line(name)} {one_line(argument or '')}".rstrip()]
    name = name and one_line(name) + " "
    if record["type"] == END:
        elapsed = f" in {units.duration(record['ms'])}" if record.get("ms") is not None else ""
        # An imported step may have no start record to say what it was asked.
        argument = record.get("kind") != "model" and record.get("name") and main_argument(data)
        reason = record.get("error") and one_line(record["error"], 1000)
        details = reason or (argument and one_line(argument))
        status = units.status(record.get("status") or "ok")
        last = Styled(details or "", "red" if reason else "")
        return [name, status, elapsed + (": " if details else ""), last]
    changes = {**data, **(record.get("usage") or {})}
    if record.get("findings") is not None:
        changes["findings"] = ",".join(finding["rule"] for finding in record["findings"]) or "none"
    if record.get("artifacts"):
        changes["artifact"] = ",".join(artifact["name"] for artifact in record["artifacts"])
    return [name + describe("", changes)]


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        name = prefix + (_NOT_IN_A_KEY.sub("_", key) or "_")
        if type(value) is dict and value and not is_ref(value):
            yield from _flatten(value, f"{name}.")
        else:
            yield name, value


def _logfmt_value(value: Any) -> str:
    text = text_of(value)
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else msgspec.json.encode(text).decode()
