"""The files of a Claude Code session: its own, its sub-agents', and those beside them."""

import re
from pathlib import Path

from msgspec import Struct

from afterlog.formats.agents.claude.rows import BOOKKEEPING, SPOKEN, Row
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows

_KEYS = re.compile(rb'"(?:parentUuid|sessionId|leafUuid|messageId)"|"message": *\{')


class Sidecar(Struct, rename="camel"):
    """What newer versions write beside a sub-agent's file when they start it."""

    tool_use_id: str | None = None
    agent_type: str | None = None


def is_transcript(path: Path, head: bytes) -> bool:
    """Some sessions leave a file with nothing but bookkeeping in it."""
    if not _KEYS.search(head):
        return False
    kinds = set()
    for row in first_rows(path, Row):
        if row.type in SPOKEN and row.session_id and (row.uuid or row.message):
            return True
        kinds.add(row.type)
    return bool(kinds) and kinds <= BOOKKEEPING


def session_folder(path: Path, opening: Row) -> Path:
    """The folder that is named like the session's file, with its sub-agents and large results."""
    if not opening.subagent:
        return path.with_suffix("")
    above = (folder.parent for folder in path.parents if folder.name == "subagents")
    return next(above, path.parent / Path(opening.session_id or "").name)


def sidecar_of(path: Path) -> Sidecar:
    try:
        return decode(Source(path.with_suffix(".meta.json")).content(), Sidecar)
    except (OSError, ValueError):
        return Sidecar()
