"""Finding the coding agent that started this process: its session and its environment."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from afterlog.config.settings import user_folder
from afterlog.formats.agents import all_agents
from afterlog.formats.transcript.ids import session_run, tool_span
from afterlog.storage import system
from afterlog.storage.linux import ProcessInfo


def session_of(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the fields that link a command to the agent's session that ran it.

    They are `session_run` and, if the agent names the tool call, `session_call`. The result is
    empty outside a session.
    """
    for agent in reversed(all_agents()):
        is_marked = agent.marker_variable and environ.get(agent.marker_variable)
        if is_marked and (run := _saved_session()):
            return {"session_run": run}
        if session := next(filter(None, map(environ.get, agent.session_variables)), None):
            fields = {"session_run": session_run(agent.name, session)}
            if agent.call_variable and (call_id := environ.get(agent.call_variable)):
                fields["session_call"] = tool_span(call_id)
            return fields
    return {}


def save_session(run: str) -> None:
    """Save a hook's run under the agent's process, where the agent's commands can find it."""
    if process := _agent_process():
        # The file is not truncated, since the command of a parallel call may be reading it.
        fd = os.open(_session_file(process), os.O_WRONLY | os.O_CREAT, 0o600)
        with open(fd, "w") as file:
            file.write(run)


def scratch_folder() -> Path:
    """Return the folder where hooks keep state for later hooks and commands. No store holds it."""
    return user_folder("cache") / "hooks"


def agent_environment() -> dict[str, str]:
    """Return the environment of the agent that ran this hook, or nothing if it is unreadable."""
    process = _agent_process()
    return _environment_of(process) if process else {}


@contextmanager
def restored_settings() -> Iterator[None]:
    """Within the block, restore those of afterlog's variables that an agent stripped.

    They are removed again afterwards, so that the wrapped command does not inherit them.
    """
    withheld: dict[str, str] = {}
    for agent in all_agents():
        if agent.withheld_settings:
            withheld |= agent.withheld_settings(map(_environment_of, _ancestors()))
    with variables_set({name: value for name, value in withheld.items() if name not in os.environ}):
        yield


@contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    """Set some of this process's environment variables, for the length of a block."""
    before = {name: os.environ[name] for name in variables.keys() & os.environ.keys()}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _agent_process() -> ProcessInfo | None:
    """Return the nearest ancestor that is not a shell."""
    return next((process for process in _ancestors() if not process.name.endswith(b"sh")), None)


def _ancestors() -> Iterator[ProcessInfo]:
    """Yield this process's parent, then its parent, and so on."""
    pid = os.getppid()
    while pid and (process := system.process_info(pid)):
        yield process
        pid = process.parent


def _environment_of(process: ProcessInfo) -> dict[str, str]:
    entries = (os.fsdecode(entry).partition("=") for entry in system.environment(process.pid) or ())
    return {name: value for name, equals, value in entries if name and equals}


def _saved_session() -> str | None:
    for process in _ancestors():
        with suppress(OSError):
            return _session_file(process).read_text()
    return None


def _session_file(process: ProcessInfo) -> Path:
    return scratch_folder() / f"{process.pid}-{process.started}"
