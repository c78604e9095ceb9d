"""Which coding agent's session a command was started from."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from afterlog.config.settings import user_folder
from afterlog.formats.agent_ids import CLAUDE_CODE, CODEX, session_run, tool_span
from afterlog.storage import system
from afterlog.storage.linux import ProcessInfo


def session_of(environ: Mapping[str, str]) -> dict[str, str]:
    """The session's run and, if the agent names it, the span of the tool call."""
    if environ.get("GEMINI_CLI") and (run := _announced()):
        return {"session_run": run}
    if session := environ.get("CODEX_SESSION_ID") or environ.get("CODEX_THREAD_ID"):
        call = environ.get("CODEX_TOOL_CALL_ID")
        named = {"session_call": tool_span(call)} if call else {}
        return {"session_run": session_run(CODEX, session)} | named
    if session := environ.get("CLAUDE_CODE_SESSION_ID"):
        return {"session_run": session_run(CLAUDE_CODE, session)}
    return {}


def scratch_folder() -> Path:
    """Where hooks leave word for later hooks and commands. It is no part of any store."""
    return user_folder("cache") / "hooks"


def announce(run: str) -> None:
    """Gemini CLI tells its session only to hooks, so they note it under the agent's process."""
    if agent := agent_process():
        # Not emptied first: the command of a parallel call may be reading it.
        fd = os.open(_note_for(agent), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(fd, "w") as file:
            file.write(run)


def agent_process() -> ProcessInfo | None:
    """The process that started this hook, above the shell that runs it."""
    return next((process for process in ancestors() if not process.name.endswith(b"sh")), None)


def ancestors() -> Iterator[ProcessInfo]:
    """From the parent up."""
    pid = os.getppid()
    while pid and (process := system.process_info(pid)):
        yield process
        pid = process.parent


def _announced() -> str | None:
    for process in ancestors():
        with suppress(OSError):
            return _note_for(process).read_text()
    return None


def _note_for(process: ProcessInfo) -> Path:
    return scratch_folder() / f"{process.pid}-{process.started}"
