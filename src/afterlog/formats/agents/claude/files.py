"""The files of a Claude Code session: its own, its sub-agents', and those beside them."""

import re
from pathlib import Path

from msgspec import Struct

from afterlog.formats.agents.claude.rows import BOOKKEEPING_TYPES, CONVERSATION_TYPES, Row
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows

_TRANSCRIPT_KEYS = re.compile(rb'"(?:parentUuid|sessionId|leafUuid|messageId)"|"message": *\{')

_SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Sidecar(Struct, rename="camel"):
    """The `.meta.json` file that newer versions write beside a sub-agent's transcript."""

    tool_use_id: str | None = None
    agent_type: str | None = None


def is_transcript(path: Path, head: bytes) -> bool:
    """Return whether a file is a transcript. Some hold nothing but bookkeeping rows.

    Other agents put their own messages in the same rows, so a message must have content.
    """
    if not _TRANSCRIPT_KEYS.search(head):
        return False
    types, has_session, has_empty_message = set(), False, False
    for row in first_rows(path, Row):
        if row.type in CONVERSATION_TYPES and row.session_id and (row.uuid or row.message):
            if row.message and (row.message.content or row.message.usage):
                return True
            has_session = True
            has_empty_message |= row.type in ("user", "assistant")
        types.add(row.type)
    return not has_empty_message and (has_session or (bool(types) and types <= BOOKKEEPING_TYPES))


def own_session(path: Path, first_row: Row) -> str:
    """Return the ID of the session that a file begins with.

    A prompt can carry the ID of the session before it, as after a plan is accepted or the context
    is cleared. So the first reply decides, or until there is one, the file's name.
    """
    if first_row.subagent:
        return first_row.session_id or ""
    replies = (row for row in Source(path).rows(Row) if row.type == "assistant")
    named = path.stem if _SESSION_ID.fullmatch(path.stem) else None
    return next((row.session_id for row in replies), named) or first_row.session_id or ""


def session_folder(path: Path, first_row: Row) -> Path:
    """Return the folder, named after the session, that holds its sub-agents and large results."""
    if not first_row.subagent:
        return path.with_suffix("")
    candidates = (folder.parent for folder in path.parents if folder.name == "subagents")
    return next(candidates, path.parent / Path(first_row.session_id or "").name)


def read_sidecar(path: Path) -> Sidecar:
    """Return the sidecar of a sub-agent's transcript, or an empty one."""
    try:
        return decode(Source(path.with_suffix(".meta.json")).content(), Sidecar)
    except (OSError, ValueError):
        return Sidecar()
