"""Recording one hook payload. The records have the transcript's IDs, so the two merge."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from afterlog.config.settings import Settings
from afterlog.formats.agents import PACKAGES, Agent, agents_with_hooks, load_agent
from afterlog.formats.agents.hooks import HookPayload
from afterlog.formats.transcript import ids
from afterlog.importing.hooks.session_state import OpenCall, SessionState
from afterlog.model.ids import hash_text
from afterlog.model.limits import LONGEST_JSON, TooLargeError
from afterlog.model.records import END, START, UPDATE, VERSION, Record
from afterlog.model.times import format_timestamp
from afterlog.recording.command.session import agent_environment, save_session
from afterlog.recording.sink import Sink
from afterlog.storage.json_values import to_json_fields
from afterlog.storage.masking.masker import masker_for

_MIN_WAIT_US = 250_000
"""A shorter gap between a hook and the start of its tool is only the time that hooks take."""


def receive_from_stdin(agent_name: str | None, arrived_us: int, store: str | None) -> None:
    """Record the payload on standard input, after restoring the variables the agent withheld."""
    environment = agent_environment()
    agent, payload = parse_payload(_read_stdin(), agent_name)
    os.environ.update(payload.withheld_variables(environment))
    _record(agent, payload, arrived_us, store)


def receive(text: bytes, agent_name: str | None, arrived_us: int, store: str | None = None) -> None:
    """Record a payload, leaving the environment as it is. Raise ValueError if it is malformed."""
    _record(*parse_payload(text, agent_name), arrived_us, store)


def parse_payload(text: bytes, agent_name: str | None) -> tuple[Agent, HookPayload]:
    """Return the agent and its decoded payload. Guess the agent unless one with hooks is named.

    Raises:
        ValueError: The text is no agent's payload.
    """
    if agent_name in PACKAGES and (agent := load_agent(agent_name)).has_hooks:
        return agent, agent.payload_type().parse(text)
    *others, fallback = reversed(agents_with_hooks())
    for agent in others:
        with suppress(ValueError):
            if (payload := agent.payload_type().parse(text)).is_from_this_agent():
                return agent, payload
    return fallback, fallback.payload_type().parse(text)


def _read_stdin() -> bytes:
    """Read the payload. One that is too large is still drained, or the agent's write would fail."""
    payload = sys.stdin.buffer.read(LONGEST_JSON)
    if not sys.stdin.buffer.read(1):
        return payload
    while sys.stdin.buffer.read(1024 * 1024):
        pass
    raise TooLargeError("The payload is over 256 MiB.")


def _record(agent: Agent, payload: HookPayload, arrived_us: int, store: str | None) -> None:
    if not (kind := payload.event_kind()):
        return
    scratch = SessionState(ids.session_run(agent.name, payload.session_id))
    cwd = Path(os.path.abspath(payload.cwd or "."))
    project = scratch.project(cwd)
    settings = Settings.load(store, cwd=project or cwd)
    if not settings.enabled:
        return
    sink = Sink(settings)
    masker = masker_for(sink.privacy)
    # Check both spellings: a normalised path has lost the `//` by which a URL's key is recognised.
    if has_secret := masker.hides(f"{cwd} {payload.cwd}"):
        scope = masker.scope(settings.scope, payload.cwd or "")
        sink = Sink(replace(settings, scope=scope))
    if not project:
        scratch.save_project(cwd, has_secret=has_secret)
    recorder = _HookRecorder(agent, payload, arrived_us, sink, scratch, is_first=not project)
    if kind == "prompt":
        from afterlog.formats.transcript.titles import session_title  # tool hooks must be quick

        recorder.name_session(session_title(payload.prompt or ""))
    elif kind == "tool starts":
        recorder.start_tool()
    elif kind == "asks":
        recorder.mark_permission_request()
    elif kind == "tool ends":
        recorder.end_tool()
    else:
        recorder.end_turn(session_over=kind == "session ends")


class _HookRecorder:
    """Writes the records for one payload. `is_first` says that it is the session's first."""

    def __init__(
        self,
        agent: Agent,
        payload: HookPayload,
        now_us: int,
        sink: Sink,
        scratch: SessionState,
        is_first: bool,
    ) -> None:
        self._agent, self._payload, self._now = agent, payload, now_us
        self._sink, self._scratch, self._is_first = sink, scratch, is_first
        self._run = scratch.run
        self._root = ids.root_span(self._run)

    def name_session(self, title: str) -> None:
        """Update the root span. A start record would replace the true one of a resumed session."""
        data = {"agent": self._agent.name, "session": self._payload.session_id}
        scope = {"scope": self._sink.scope, "project": self._sink.project}
        self._write(UPDATE, self._root, self._now, data, kind="agent", name=title or None, **scope)

    def start_tool(self) -> None:
        """Start the span of a tool call, unless an earlier hook has."""
        if self._agent.marker_variable:
            with suppress(OSError):
                save_session(self._run)
        for call_id in self._payload.call_ids():
            if not self._scratch.has_seen(call_id):
                call = OpenCall(ids.tool_span(call_id), self._now, *self._call_hashes())
                self._scratch.save_call(call)
                self._write_start(call_id, self._now)
                return

    def mark_permission_request(self) -> None:
        """Mark the open call that is most like the payload, since no agent gives the call's ID."""
        tool_hash, input_hash = self._call_hashes()

        def likeness(call: OpenCall) -> tuple[bool, bool, int]:
            return call.input == input_hash, call.tool == tool_hash, call.began_us

        if call := max(self._scratch.open_calls(), key=likeness, default=None):
            call.asked = True
            self._scratch.save_call(call)
            self._write(UPDATE, call.span, self._now, {"asked_permission": True})

    def end_tool(self) -> None:
        """End the span of a tool call, and correct its start if the agent timed the call."""
        payload, now = self._payload, self._now
        call_id, call = self._find_open_call()
        if call:
            self._scratch.close_call(call)
        elif call_id and self._scratch.has_seen(call_id):  # the hook is installed twice
            return
        if not (call_id and (result := payload.tool_result())):
            return
        span, ms = ids.tool_span(call_id), result.ms
        began = None if ms is None else now - round(ms * 1000)
        if call and began and (waited := began - call.began_us) > _MIN_WAIT_US:
            self._write_wait(call_id, call, began)
            ms = (result.ms or 0) + waited / 1000
        elif began and call:
            self._write(START, span, began)
        elif began:
            self._write_start(call_id, began)
        elif not (call or payload.has_transcript()):
            self._write_start(call_id, now, UPDATE)
        data = {"exit_code": result.exit_code}
        if not payload.has_transcript():  # a transcript is better: it has what the model saw
            data["output"] = result.output
        self._write(END, span, now, data, status=result.status, error=result.error, ms=ms)

    def end_turn(self, *, session_over: bool) -> None:
        """Import the session's transcript or, if it has none, end its root span."""
        from afterlog.importing.hooks.catch_up import catch_up  # tool hooks must start quickly

        payload = self._payload
        if not (self._is_first or payload.agent_id or payload.has_transcript()):
            error = payload.turn_error()
            status = "ok" if error is None else "error"
            self._write(END, self._root, self._now, status=status, error=error)
        self._scratch.clean_up(session_over=session_over)
        if paths := payload.transcript_paths():
            catch_up(self._sink.settings, paths)

    def _find_open_call(self) -> tuple[str | None, OpenCall | None]:
        """Return the ID of the payload's call and, if a hook saw it start, what that hook saved."""
        for call_id in self._payload.call_ids():
            if call := self._scratch.open_call(call_id):
                return call_id, call
        return self._payload.tool_use_id, None

    def _call_hashes(self) -> tuple[str, str]:
        return hash_text(self._payload.tool_name or ""), hash_text(ascii(self._payload.tool_input))

    def _write_start(self, call_id: str, at: int, type: str = START) -> None:
        payload = self._payload
        if self._is_first:
            self.name_session("")
        self._write(
            type,
            ids.tool_span(call_id),
            at,
            payload.call_data(),
            parent=ids.subagent_span(payload.agent_id) if payload.agent_id else self._root,
            kind=payload.call_kind(call_id),
            name=payload.tool_name,
        )

    def _write_wait(self, call_id: str, call: OpenCall, until: int) -> None:
        """Write the wait before a tool ran: for the user, or else for other calls or hooks."""
        span = ids.permission_span(call_id)
        name, data = ("permission", {"on": "person"}) if call.asked else ("tool start", None)
        self._write(START, span, call.began_us, data, parent=call.span, kind="wait", name=name)
        self._write(END, span, until, status="ok")

    def _write(
        self, type: str, span: str, at: int, data: dict[str, Any] | None = None, **fields: Any
    ) -> None:
        record = Record(
            v=VERSION, ts=format_timestamp(at), type=type, run=self._run, span=span, **fields
        )
        data = {key: value for key, value in (data or {}).items() if value is not None}
        record.origin, record.data = "hook", to_json_fields(data) or None
        self._sink.write(record)
