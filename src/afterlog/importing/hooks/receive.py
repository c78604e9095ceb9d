"""One hook's payload as records. They have the transcript's ids, so the two merge."""

import os
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from afterlog.config.settings import Settings
from afterlog.formats import agent_ids
from afterlog.formats.hooks import EVENTS, Payload, agent_of, moment_of
from afterlog.formats.hooks import calls as hook_calls
from afterlog.formats.source import decode
from afterlog.formats.transcript.results import first_line
from afterlog.importing.hooks.scratch import Call, Scratch
from afterlog.model.ids import hash_text
from afterlog.model.records import END, START, UPDATE, VERSION, Record
from afterlog.model.times import format_timestamp
from afterlog.recording.command.session import announce
from afterlog.recording.sink import Sink
from afterlog.storage.json_values import to_json_fields
from afterlog.storage.masking.masker import masker_for

_SHORTEST_WAIT_US = 250_000
"""Less than this between the hooks and the tool is only the hooks' own running."""


def receive(text: bytes, agent: str | None, arrived_us: int, store: str | None = None) -> None:
    payload = decode(text.removeprefix(BOM_UTF8), Payload)
    agent = agent if agent and agent in EVENTS else agent_of(payload)
    if not (moment := moment_of(payload, agent)):
        return
    scratch = Scratch(agent_ids.session_run(agent, payload.session_id))
    cwd = Path(os.path.abspath(payload.cwd or "."))
    known = scratch.project(cwd)
    if not (settings := Settings.load(store, cwd=known or cwd)).enabled:
        return
    sink = Sink(settings)
    masker = masker_for(sink.privacy)
    spellings = f"{cwd} {payload.cwd}"  # a tidied path has lost the `//` by which a key is known
    if has_secret := masker.hides(spellings):
        scope = masker.scope(settings.scope, payload.cwd or "")
        sink = Sink(replace(settings, scope=scope))
    if not known:
        scratch.note_project(cwd, has_secret=has_secret)
    session = _Session(payload, agent, arrived_us, sink, scratch, is_new=not known)
    if moment == "prompt":
        session.name(first_line(payload.prompt or ""))
    elif moment == "tool starts":
        session.start_tool()
    elif moment == "asks":
        session.note_question()
    elif moment == "tool ends":
        session.end_tool()
    else:
        session.end_turn(session_over=moment == "session ends")


class _Session:
    """Where there is a transcript, a call's output is left to it: it has what the model saw."""

    def __init__(
        self, payload: Payload, agent: str, now_us: int, sink: Sink, scratch: Scratch, is_new: bool
    ) -> None:
        self._payload, self._agent, self._now = payload, agent, now_us
        self._sink, self._scratch, self._is_new = sink, scratch, is_new
        self._run = scratch.run
        self._root = agent_ids.root_span(self._run)

    def name(self, title: str) -> None:
        """Only an update: a start would replace the true one of a session that is resumed."""
        sink = self._sink
        data = {"agent": self._agent, "session": self._payload.session_id}
        place = {"scope": sink.scope, "project": sink.project}
        self._write(UPDATE, self._root, self._now, data, kind="agent", name=title or None, **place)

    def start_tool(self) -> None:
        if self._agent == agent_ids.GEMINI_CLI:
            with suppress(OSError):
                announce(self._run)
        ids = hook_calls.call_ids(self._payload)
        if call_id := next((one for one in ids if not self._scratch.knows(one)), None):
            self._scratch.keep(Call(agent_ids.tool_span(call_id), self._now, *self._signature()))
            self._write_start(call_id, self._now)

    def note_question(self) -> None:
        """No agent says which call it is asking about, so it is the open one that is most alike."""
        tool, given = self._signature()
        if calls := self._scratch.open_calls():
            call = max(calls, key=lambda c: (c.input == given, c.tool == tool, c.began_us))
            call.asked = True
            self._scratch.keep(call)
            self._write(UPDATE, call.span, self._now, {"asked_permission": True})

    def end_tool(self) -> None:
        payload, now = self._payload, self._now
        ids = hook_calls.call_ids(payload)
        opened = ((one, call) for one in ids if (call := self._scratch.open_call(one)))
        call_id, call = next(opened, (payload.tool_use_id, None))
        if call:
            self._scratch.close(call)
        elif call_id and self._scratch.knows(call_id):  # the hook is installed twice
            return
        if not (call_id and (result := hook_calls.result_of(payload, self._agent))):
            return
        span, ms = agent_ids.tool_span(call_id), result.ms
        began = None if ms is None else now - round(ms * 1000)
        if call and began and (waited := began - call.began_us) > _SHORTEST_WAIT_US:
            self._write_wait(call_id, call, began)
            ms = (result.ms or 0) + waited / 1000
        elif began and call:
            self._write(START, span, began)
        elif began:
            self._write_start(call_id, began)
        elif not (call or hook_calls.has_transcript(payload)):
            self._write_start(call_id, now, UPDATE)
        data = {"exit_code": result.exit_code}
        if not hook_calls.has_transcript(payload):
            data["output"] = result.output
        self._write(END, span, now, data, status=result.status, error=result.error, ms=ms)

    def end_turn(self, *, session_over: bool) -> None:
        from afterlog.importing.hooks.catch_up import catch_up

        payload = self._payload
        paths = [path for path in (payload.transcript_path, payload.agent_transcript_path) if path]
        if paths and self._agent == agent_ids.GEMINI_CLI:
            paths.append(os.path.join(os.path.dirname(paths[0]), payload.session_id))
        if not (self._is_new or payload.agent_id or hook_calls.has_transcript(payload)):
            failed = payload.hook_event_name == "StopFailure"
            error = str(payload.error) if failed else None
            self._write(END, self._root, self._now, status="error" if failed else "ok", error=error)
        self._scratch.tidy(session_over=session_over)
        if paths:
            catch_up(self._sink.settings, paths)

    def _signature(self) -> tuple[str, str]:
        return hash_text(self._payload.tool_name or ""), hash_text(ascii(self._payload.tool_input))

    def _write_start(self, call_id: str, at: int, type: str = START) -> None:
        payload = self._payload
        if self._is_new:
            self.name("")
        data = {"input": payload.tool_input}
        # Codex gives hooks less of a shell call's arguments than its transcript has.
        if self._agent == agent_ids.CODEX and hook_calls.has_transcript(payload):
            with suppress(TypeError, KeyError):
                data = {"command": payload.tool_input["command"]}
        parent = agent_ids.subagent_span(payload.agent_id) if payload.agent_id else self._root
        kind = None if hook_calls.is_inner(call_id) else "tool"
        span = agent_ids.tool_span(call_id)
        self._write(type, span, at, data, parent=parent, kind=kind, name=payload.tool_name)

    def _write_wait(self, call_id: str, call: Call, until: int) -> None:
        """With no question seen, the call may have queued behind others or behind a slow hook."""
        wait = agent_ids.permission_span(call_id)
        name, data = ("permission", {"on": "person"}) if call.asked else ("tool start", None)
        self._write(START, wait, call.began_us, data, parent=call.span, kind="wait", name=name)
        self._write(END, wait, until, status="ok")

    def _write(
        self, type: str, span: str, at: int, data: dict[str, Any] | None = None, **fields: Any
    ) -> None:
        record = Record(
            v=VERSION, ts=format_timestamp(at), type=type, run=self._run, span=span, **fields
        )
        known = {key: value for key, value in (data or {}).items() if value is not None}
        record.origin, record.data = "hook", to_json_fields(known) or None
        self._sink.write(record)
