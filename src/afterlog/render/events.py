"""Records, one a line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from afterlog.model.catalog import CATALOG, EventType, describe
from afterlog.model.records import END, SPAN_TYPES, START
from afterlog.model.rows import Event
from afterlog.model.times import parse_timestamp
from afterlog.model.values import is_ref, main_argument, one_line, text_of
from afterlog.render import units
from afterlog.render.text import Line, Styled

_BARE = re.compile(r"[\w./:@+-]+")
_NOT_IN_A_KEY = re.compile(r"[^\w.-]")
_NAMES_REMEMBERED = 10_000


def event_text(event: Event, catalog: Mapping[str, EventType]) -> str:
    """An event's own summary if it has one, else what the catalog makes of its fields."""
    summary = event.summary
    return one_line(summary, 500) if summary else describe(event.type, event.data, catalog)


def compact_lines(
    records: Iterable[dict[str, Any]],
    catalog: Mapping[str, EventType] = CATALOG,
    *,
    narrow: bool = False,
) -> Iterator[Line]:
    """On a `narrow` screen, the day and the run get a line of their own when they change."""
    heading = None
    names: dict[object, str] = {}  # an end record has no name of its own
    for record in records:
        kind, data, span = record["type"], record.get("data") or {}, record.get("span") or ""
        if kind == START and len(names) < _NAMES_REMEMBERED:
            names[span] = record.get("name") or ""
        name = names.pop(span, "") if kind == END else names.get(span, "")
        when = units.local_time(parse_timestamp(record["ts"]), "%Y-%m-%d %H:%M:%S.%f")[:-3]
        said = (
            _span_record(record, record.get("name") or name, data)
            if kind in SPAN_TYPES
            else [event_text(Event("", 0, kind, data=data, summary=record.get("summary")), catalog)]
        )
        run, place = (record.get("run") or "-")[:8], f"{span[:6] or '-':6} "
        if narrow and heading != (when[:10], run):
            heading = (when[:10], run)
            yield Line(Styled(when[:10] + (f"  run {run}" if record.get("run") else ""), "bold"))
        place = f"{when[11:19]} {place}" if narrow else f"{when} {run:8} {place}"
        lines = 3 if record.get("error") else 1
        style = "dim" if kind in SPAN_TYPES else "cyan"
        yield Line([Styled(place, "dim"), Styled(f"{kind:11}", style), " ", *said], lines=lines)


def logfmt_lines(records: Iterable[dict[str, Any]]) -> Iterator[Line]:
    """Every field as `key=value`. Those of `data` keep it as a prefix, so none can pose as ours."""
    for record in records:
        pairs = (f"{key}={_logfmt_value(value)}" for key, value in _flat(record))
        yield Line(" ".join(pairs), whole=True)


def _span_record(record: dict[str, Any], name: str, data: dict[str, Any]) -> list[str | Styled]:
    if record["type"] == START:
        kind = record.get("kind") or "step"
        argument = data.get("model") if kind == "model" else main_argument(data)
        label = Styled(kind, units.KIND_STYLES.get(kind, "dim"))
        return [label, f" {one_line(name)} {one_line(argument or '')}".rstrip()]
    name = name and one_line(name) + " "
    if record["type"] == END:
        took = f" in {units.duration(record['ms'])}" if record.get("ms") is not None else ""
        # An imported step may have no start record to say what it was asked.
        asked = record.get("kind") != "model" and record.get("name") and main_argument(data)
        reason = record.get("error") and one_line(record["error"], 1000)
        said = reason or (asked and one_line(asked))
        status = units.status(record.get("status") or "ok")
        last = Styled(said or "", "red" if reason else "")
        return [name, status, took + (": " if said else ""), last]
    changes = {**data, **(record.get("usage") or {})}
    if record.get("findings") is not None:
        changes["findings"] = ",".join(finding["rule"] for finding in record["findings"]) or "none"
    if record.get("artifacts"):
        changes["artifact"] = ",".join(artifact["name"] for artifact in record["artifacts"])
    return [name + describe("", changes)]


def _flat(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        name = prefix + (_NOT_IN_A_KEY.sub("_", key) or "_")
        if type(value) is dict and value and not is_ref(value):
            yield from _flat(value, f"{name}.")
        else:
            yield name, value


def _logfmt_value(value: Any) -> str:
    text = text_of(value)
    return text if _BARE.fullmatch(text) else msgspec.json.encode(text).decode()
