"""Loading one OpenCode session: from its database, from an export, or from its old JSON files."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from afterlog.formats.agents.opencode.rows import Message, Part, Session
from afterlog.formats.base import FormatError
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source
from afterlog.formats.sqlite import connect_read_only
from afterlog.model.limits import TooLargeError

T = TypeVar("T")

_TABLES = {
    "session": ("message", "part"),
    "session_v2": ("session_message", None),
}
"""The tables of messages and parts, by the table of sessions. Version 2 copies version 1's."""

_TYPICAL_MESSAGE_BYTES = 10_000
_MAX_DEPTH = 100
# A part changes without its message only while that is one of the last.
_STAMPS = """
    SELECT id, time_updated, (SELECT count(*) FROM {messages} WHERE session_id = s.id),
        (SELECT max(time_updated) FROM {messages} WHERE session_id = s.id), ({parts})
    FROM {sessions} s ORDER BY time_created, id
"""
_LAST_PARTS = """
    SELECT max(time_updated) FROM {parts} WHERE message_id IN
        (SELECT id FROM {messages} WHERE session_id = s.id ORDER BY time_created DESC LIMIT 5)
"""


class Loaded(NamedTuple):
    """A session, its messages in order, and the session at the top of its sub-agents' tree."""

    session: Session
    messages: list[Message]
    root: Session


class _Export(Struct):
    info: Session
    messages: list[Any]


def is_database(path: Path) -> bool:
    """Return whether a SQLite database has OpenCode's tables."""
    try:
        with _snapshot(path) as db:
            return bool(_versions(db))
    except FormatError:
        return False


def list_sessions(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the stamp of each session in a database. See `Format.list_parts`."""
    stamps: dict[str, tuple[int, ...]] = {}
    with _snapshot(path) as db:
        for sessions, messages, parts in _versions(db):
            last_parts = _LAST_PARTS.format(parts=parts, messages=messages) if parts else "NULL"
            query = _STAMPS.format(sessions=sessions, messages=messages, parts=last_parts)
            for name, updated, count, *times in db.execute(query):
                stamp = (count * _TYPICAL_MESSAGE_BYTES, updated, *times)
                if count:
                    stamps[name] = (*stamps.get(name, ()), *(int(n or 0) for n in stamp))
    return stamps


def from_database(source: Source) -> Loaded | None:
    """Load the session `source.part`, or return None if it has just been deleted."""
    if source.part is None:  # the sessions could not be listed, and this says why
        list_sessions(source.path)
        raise FormatError("it changed while it was read. Import it again")
    with _snapshot(source.path) as db:
        versions = _versions(db)
        messages: dict[str, Message] = {}

        def find(session_id: str) -> Session | None:
            for table, _, _ in reversed(versions):
                if row := db.execute(
                    f"SELECT * FROM {table} WHERE id = ?", [session_id]
                ).fetchone():
                    fields = dict(
                        row, parentID=row["parent_id"], time={"created": row["time_created"]}
                    )
                    return msgspec.convert(fields, Session)
            return None

        if not (session := find(source.part)):
            return None
        # Version 1's copy of a message wins, since the migration drops some of its fields.
        for _, table, parts in reversed(versions):
            messages |= {message.id: message for message in _messages(db, source, table, parts)}
        return Loaded(session, _in_order(messages.values()), _root(session, find))


def from_file(source: Source) -> Loaded:
    """Load an export, or a session's file in the `storage` folder of versions before 1.2."""
    content = source.content()
    if content.startswith(b"Exporting session"):  # its message, if `2>&1` saved that too
        content = b"".join(content.partition(b"{")[1:])
    try:
        if is_stored_session(source.path):
            return _from_storage(source, decode(content, Session))
        export = decode(content, _Export, source.max_values())
    except TooLargeError:
        raise
    except ValueError as error:
        raise FormatError(f"not a whole OpenCode session: {error}") from None
    messages = []
    for fields in export.messages:
        try:
            if "info" in fields:  # version 1
                fields = fields["info"] | {"content": fields["parts"]}
            messages.append(msgspec.convert(fields, Message, strict=False))
        except (KeyError, TypeError, ValueError):
            source.skip("unreadable message")
    return Loaded(export.info, messages, _root(export.info, lambda session_id: None))


def is_stored_session(path: Path) -> bool:
    """Return whether a path is that of `storage/session/PROJECT/ses_ID.json`."""
    return path.name.startswith("ses_") and path.parent.parent.name == "session"


def _from_storage(source: Source, session: Session) -> Loaded:
    storage = source.path.parents[2]

    def load_all(kind: str, owner: str, shape: type[T]) -> Iterator[T]:
        for path in sorted((storage / kind / Path(owner).name).glob("*.json")):
            yield from _decoded(source, Source(path).content(), shape)

    def find(session_id: str) -> Session | None:
        with suppress(OSError, ValueError):
            return decode(Source(source.path.with_name(f"{session_id}.json")).content(), Session)
        return None

    messages = list(load_all("message", session.id, Message))
    for message in messages:
        message.content = list(load_all("part", message.id, Part))
    return Loaded(session, _in_order(messages), _root(session, find))


@contextmanager
def _snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a database as it is at one instant, whatever OpenCode writes meanwhile."""
    try:
        with closing(connect_read_only(path)) as db:
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        raise FormatError(f"its OpenCode sessions cannot be read: {error}") from None


def _versions(db: sqlite3.Connection) -> list[tuple[str, str, str | None]]:
    """Return the tables of sessions, messages and parts, of each version that a database has."""

    def has(table: str, *columns: str) -> bool:
        return {row["name"] for row in db.execute(f"PRAGMA table_info({table})")} >= {*columns}

    return [
        (sessions, messages, parts)
        for sessions, (messages, parts) in _TABLES.items()
        if has(sessions, "parent_id", "directory", "time_updated")
        and has(messages, "session_id", "time_updated", "data")
    ]


def _messages(
    db: sqlite3.Connection, source: Source, table: str, parts_table: str | None
) -> Iterator[Message]:
    """Yield a session's messages. In version 2, a message holds its own parts."""

    def rows(table: str, order: str) -> Iterator[dict[str, Any]]:
        query = f"SELECT * FROM {table} WHERE session_id = ? ORDER BY {order}"
        return map(dict, db.execute(query, [source.part]))

    parts: defaultdict[str, list[Part]] = defaultdict(list)
    if parts_table:
        for row in rows(parts_table, "id"):
            parts[row["message_id"]] += _decoded(source, str(row["data"]).encode(), Part)
    for row in rows(table, "id" if parts_table else "seq"):
        for message in _decoded(source, str(row["data"]).encode(), Message):
            message.id, message.type = row["id"], row.get("type")
            message.content = message.content or parts[message.id]
            yield message


def _decoded(source: Source, text: bytes, shape: type[T]) -> list[T]:
    """Return a list of the one value in some JSON, or an empty list if it has another shape."""
    source.size += len(text)
    try:
        return [decode(text, shape, source.max_values())]
    except ValueError:
        source.skip(f"unreadable {shape.__name__.lower()}")
        return []


def _in_order(messages: Iterable[Message]) -> list[Message]:
    return sorted(messages, key=lambda message: message.time.began)


def _root(session: Session, find: Callable[[str], Session | None]) -> Session:
    """Return the top of a session's tree. A missing parent is taken to be like its child."""
    for _ in range(_MAX_DEPTH):
        if not (parent := session.parent_id):
            break
        session = find(parent) or msgspec.structs.replace(session, id=parent, parent_id=None)
    return session
