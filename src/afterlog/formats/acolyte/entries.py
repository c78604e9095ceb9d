"""Acolyte's four spellings of an event, as one."""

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
from afterlog.formats.logs import Row, renamed, word
from afterlog.formats.source import instant

SQLITE = b"SQLite format 3\0"

_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_LOGFMT = re.compile(r'(\S+) level=(\w+) msg="(.*?)(?<!\\)"(.*)')
_PAIR = re.compile(r' ([^\s="]+)=("[^"\\]*(?:\\.[^"\\]*)*"|\S*)')
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d{1,20})?")
_WORDS = {"true": True, "false": False, "null": None}
_LABELS = {
    "task.state_updated": {"from": "from_state", "to": "to_state"},
    "rpc.task.accepted": {"session": "session_id"},
    "rpc.task.queued": {"position": "queue_position"},
    "rpc.worker.scheduled": {"session": "session_id"},
    "rpc.task.started": {"session": "session_id"},
    "lifecycle.summary": {"total_tool_calls": "tool_calls"},
}
_SHOWN_KEY = re.compile(r"(?:^| )([a-z_]\w*)=")
# `acolyte trace` quotes nothing, so the field that holds free text takes the rest of the line.
_FREE_TEXT = re.compile(
    r" (error|detail|msg|message|preview|output)=|(?<=tool\.call)( .*?)? (command)="
)


class Entry(msgspec.Struct):
    at: int
    task: str
    event: str
    fields: Row


class Cursor(msgspec.Struct):
    """The last row that was imported. Its time shows whether the database is still the same one."""

    id: int = 0
    timestamp: str = ""


def from_line(line: bytes) -> Entry | None:
    line = _COLOUR.sub(b"", line).strip()
    if b"\r" in line:  # several lines, which must not pass for one
        return None
    if line.startswith(b"{"):
        try:
            row = decode(line, dict)
        except ValueError:
            return None
        if {"ts", "level", "msg"} <= row.keys():
            return _logged(row)
        return _shown(row) if {"timestamp", "task_id"} <= row.keys() else None
    text = line.decode(errors="replace")
    if match := _LOGFMT.fullmatch(text):
        pairs = {key: _logfmt_value(value) for key, value in _PAIR.findall(match[4])}
        message = match[3].replace('\\"', '"')
        return _logged({"ts": match[1], "level": match[2], "msg": message} | pairs)
    return _shown(_split_shown(text)) if text.startswith("timestamp=") else None


def is_whole(line: bytes) -> bool:
    """Acolyte writes each line at once, so one that parses is whole, unless a quote is open."""
    return from_line(line) is not None and (b" level=" not in line or _quotes_close(line))


def has_events(path: Path) -> bool:
    try:
        with closing(_connect(path)) as db:
            return bool(db.execute("PRAGMA table_info(trace_events)").fetchall())
    except sqlite3.Error:
        return False


def from_database(path: Path, cursor: Cursor) -> Iterator[Entry | None]:
    """The rows after the cursor, which it moves."""
    try:
        with closing(_connect(path)) as db:
            same = "SELECT 1 FROM trace_events WHERE id = ? AND timestamp = ?"
            after = cursor.id if db.execute(same, [cursor.id, cursor.timestamp]).fetchone() else 0
            for found in db.execute("SELECT * FROM trace_events WHERE id > ? ORDER BY id", [after]):
                row = {key: value for key, value in dict(found).items() if value is not None}
                cursor.id, cursor.timestamp = row.pop("id"), word(row.pop("timestamp", ""))
                text = word(row.pop("fields_json", "{}"))
                try:
                    fields = decode(text.encode(), dict)
                except ValueError:
                    fields = {"fields_json": text}
                yield _entry(cursor.timestamp, fields | row)
    except sqlite3.Error as error:
        raise FormatError(f"its trace_events table cannot be read: {error}") from None


def _connect(path: Path) -> sqlite3.Connection:
    # With no write-ahead log beside it, even a read-only connection would leave one behind.
    live = path.with_name(f"{path.name}-wal").exists()
    db = sqlite3.connect(
        f"{path.resolve().as_uri()}?{'mode=ro' if live else 'immutable=1'}", uri=True
    )
    db.row_factory = sqlite3.Row
    db.text_factory = lambda text: text.decode(errors="replace")
    return db


def _entry(time: object, fields: Row) -> Entry | None:
    at = instant(time)
    task, event = word(fields.pop("task_id", None)), word(fields.pop("event", None))
    return None if at is None else Entry(at, task, event, fields)


def _logged(row: Row) -> Entry | None:
    logged = row.pop("ts")
    time = row.pop("event_ts") if instant(row.get("event_ts")) else logged
    if time != logged:
        row["logged_at"] = logged
    if row["msg"] == "agent debug":  # the same on every lifecycle line
        del row["msg"]
    if row["level"] == "info" and row.get("event"):
        del row["level"]
    return _entry(time, row)


def _shown(row: Row) -> Entry | None:
    """The command's output has only strings, some of them under shorter labels."""
    time = row.pop("timestamp")
    fields = {key: _typed(value) if value != "" else None for key, value in row.items()}
    return _entry(time, renamed(fields, _LABELS.get(word(row.get("event")), {})))


def _split_shown(text: str) -> Row:
    tail = {}
    if free := _FREE_TEXT.search(text):
        key = free[1] or free[3]
        text, tail = text[: free.end() - len(key) - 2], {key: text[free.end() :]}
    words = _SHOWN_KEY.split(text)
    return dict(zip(words[1::2], words[2::2], strict=True)) | tail


def _logfmt_value(text: str) -> Any:
    if not text.startswith('"'):
        return _typed(text)
    try:
        return json.loads(text)
    except ValueError:
        return text


def _typed(value: Any) -> Any:
    if type(value) is not str:
        return value
    return json.loads(value) if _NUMBER.fullmatch(value) else _WORDS.get(value, value)


def _quotes_close(line: bytes) -> bool:
    return re.sub(rb"\\.", b"", line).count(b'"') % 2 == 0
