"""Run and span IDs for a coding agent's session.

Transcripts and hooks derive the same IDs, so their records merge into the same spans.
"""

from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.tree import WORK


def session_run(agent: str, session: str) -> str:
    """Return the run ID of a session. Its sub-agents belong to the same run."""
    return derive_run_id(agent, session)


def root_span(run: str) -> str:
    """Return the ID of the span that covers the whole session."""
    return derive_span_id("session", run)


def work_id(*names: str) -> str:
    """Return the `call` of a session or a turn whose model calls have no IDs over OTLP."""
    return WORK + derive_span_id(*names)


def subagent_span(agent_id: str) -> str:
    """Return the ID of a sub-agent's span."""
    return derive_span_id("agent", agent_id)


def tool_span(call_id: str) -> str:
    """Return the ID of a tool call's span."""
    return derive_span_id("tool", call_id)


def permission_span(call_id: str) -> str:
    """Return the ID of the span in which a tool call waits for the user."""
    return derive_span_id("permission", call_id)
