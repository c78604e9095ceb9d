"""Parsing Acolyte's events from its database, its two log formats, and `acolyte trace`."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from afterlog.formats.base import FormatError
from afterlog.formats.decoding import decode
from afterlog.formats.logs import Row, as_text, rename_keys
from afterlog.formats.source import parse_time
from afterlog.formats.sqlite import connect_read_only

_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_LOGFMT = re.compile(r'(\S+) level=(\w+) msg="(.*?)(?<!\\)"(.*)')
_PAIR = re.compile(r' ([^\s="]+)=("[^"\\]*(?:\\.[^"\\]*)*"|\S*)')
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,20})?")
_LITERALS = {"true": True, "false": False, "null": None}
_LABELS = {
    "task.state_updated": {"from": "from_state", "to": "to_state"},
    "rpc.task.accepted": {"session": "session_id"},
    "rpc.task.queued": {"position": "queue_position"},
    "rpc.worker.scheduled": {"session": "session_id"},
    "rpc.task.started": {"session": "session_id"},
    "lifecycle.summary": {"total_tool_calls": "tool_calls"},
}
_TRACE_KEY = re.compile(r"(?:^| )([a-z_]\w*)=")
# `acolyte trace` quotes nothing, so the field that holds free text takes the rest of the line.
_FREE_TEXT = re.compile(
    r" (error|detail|msg|message|preview|output)=|(?<=tool\.call)( .*?)? (command)="
)


class Entry(msgspec.Struct):
    """One event, whichever format it came in."""

    at: int
    task: str
    event: str
    fields: Row


class Cursor(msgspec.Struct):
    """The last row that was imported. Its time shows whether the database is still the same one."""

    id: int = 0
    timestamp: str = ""


def from_line(line: bytes) -> Entry | None:
    """Parse a line in any of the text formats, or return None if it is not an event."""
    line = _COLOUR.sub(b"", line).strip()
    if b"\r" in line:  # several lines, which must not be read as one
        return None
    if line.startswith(b"{"):
        try:
            row = decode(line, dict)
        except ValueError:
            return None
        if {"ts", "level", "msg"} <= row.keys():
            return _from_log(row)
        return _from_trace_output(row) if {"timestamp", "task_id"} <= row.keys() else None
    text = line.decode(errors="replace")
    if match := _LOGFMT.fullmatch(text):
        pairs = {key: _logfmt_value(value) for key, value in _PAIR.findall(match[4])}
        message = match[3].replace('\\"', '"')
        return _from_log({"ts": match[1], "level": match[2], "msg": message} | pairs)
    return _from_trace_output(_split_trace_output(text)) if text.startswith("timestamp=") else None


def is_whole(line: bytes) -> bool:
    """Return whether a last line is complete: it parses, and has no open quote."""
    return from_line(line) is not None and (b" level=" not in line or _has_balanced_quotes(line))


def has_events(path: Path) -> bool:
    """Return whether a SQLite database has Acolyte's table of events."""
    try:
        with closing(connect_read_only(path)) as db:
            return bool(db.execute("PRAGMA table_info(trace_events)").fetchall())
    except sqlite3.Error:
        return False


def from_database(path: Path, cursor: Cursor) -> Iterator[Entry | None]:
    """Yield the events after the cursor, and advance it. An unreadable row gives None."""
    try:
        with closing(connect_read_only(path)) as db:
            find_cursor = "SELECT 1 FROM trace_events WHERE id = ? AND timestamp = ?"
            after = (
                cursor.id
                if db.execute(find_cursor, [cursor.id, cursor.timestamp]).fetchone()
                else 0
            )
            for db_row in db.execute(
                "SELECT * FROM trace_events WHERE id > ? ORDER BY id", [after]
            ):
                row = {key: value for key, value in dict(db_row).items() if value is not None}
                cursor.id, cursor.timestamp = row.pop("id"), as_text(row.pop("timestamp", ""))
                text = as_text(row.pop("fields_json", "{}"))
                try:
                    fields = decode(text.encode(), dict)
                except ValueError:
                    fields = {"fields_json": text}
                yield _entry(cursor.timestamp, fields | row)
    except sqlite3.Error as error:
        raise FormatError(f"its trace_events table cannot be read: {error}") from None


def _entry(time: object, fields: Row) -> Entry | None:
    at = parse_time(time)
    task, event = as_text(fields.pop("task_id", None)), as_text(fields.pop("event", None))
    return None if at is None else Entry(at, task, event, fields)


def _from_log(row: Row) -> Entry | None:
    logged = row.pop("ts")
    time = row.pop("event_ts") if parse_time(row.get("event_ts")) else logged
    if time != logged:
        row["logged_at"] = logged
    if row["msg"] == "agent debug":  # the same on every lifecycle line
        del row["msg"]
    if row["level"] == "info" and row.get("event"):
        del row["level"]
    return _entry(time, row)


def _from_trace_output(row: Row) -> Entry | None:
    """Parse a row of `acolyte trace`, which has only strings, some under shorter labels."""
    time = row.pop("timestamp")
    fields = {key: _parse_scalar(value) if value != "" else None for key, value in row.items()}
    return _entry(time, rename_keys(fields, _LABELS.get(as_text(row.get("event")), {})))


def _split_trace_output(text: str) -> Row:
    tail = {}
    if match := _FREE_TEXT.search(text):
        key = match[1] or match[3]
        text, tail = text[: match.end() - len(key) - 2], {key: text[match.end() :]}
    words = _TRACE_KEY.split(text)
    return dict(zip(words[1::2], words[2::2], strict=True)) | tail


def _logfmt_value(text: str) -> Any:
    if not text.startswith('"'):
        return _parse_scalar(text)
    try:
        return json.loads(text)
    except ValueError:
        return text


def _parse_scalar(value: Any) -> Any:
    """Convert a string that spells a number, a boolean or null."""
    if type(value) is not str:
        return value
    return json.loads(value) if _NUMBER.fullmatch(value) else _LITERALS.get(value, value)


def _has_balanced_quotes(line: bytes) -> bool:
    return re.sub(rb"\\.", b"", line).count(b'"') % 2 == 0
