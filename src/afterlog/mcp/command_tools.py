"""The tools behind `--allow-run`: run a command, and save commands and rules."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from anyio.from_thread import check_cancelled
from msgspec import Meta, to_builtins

from afterlog.config.sections import TIMEOUT, Command, Line, Seconds, commands
from afterlog.mcp.inspect_tools import span_reply
from afterlog.mcp.process import run_group
from afterlog.mcp.reply import TOKENS, Reply, plain
from afterlog.mcp.tool import Reader, Tool
from afterlog.model.errors import AfterlogError, NotFoundError, UsageError
from afterlog.model.ids import new_run_id
from afterlog.operations import settings_editor
from afterlog.operations.store import Store
from afterlog.recording.command.arguments import name_of
from afterlog.render.detail import value_blocks
from afterlog.storage.masking.masker import masker_for

_Line = Annotated[Line, Meta(description="One line for sh, run in the server's folder.")]
_Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9 _.:-]*$", max_length=80)]
_Timeout = Annotated[Seconds, Meta(description="Seconds until it is stopped.")]
_KILL_SECONDS = 2
_AUTH_SCHEME = r"((bearer|basic|token) )?"
_VARIABLE = re.compile(_AUTH_SCHEME + r"\$\{?[a-z_]\w*\}?", re.IGNORECASE)
_RULE_HELP = """The keys of one kind of rule: after + must_follow; before + must_precede; never; \
count + min and/or max; max_time, max_wait and/or max_cost; no_symptoms. The first four take \
selectors: a glob for a span's name or an event's type, or an object of name, kind, status, does \
(edit or verify), contains, agent, stage, event, data. Examples: \
{"after": {"does": "edit"}, "must_follow": {"does": "verify"}}, \
{"never": {"contains": "--no-verify"}}, {"max_time": "15m"}, {"no_symptoms": ["loop"]}"""


class RunCommand(Tool, kw_only=True):
    """Run a shell command under recording, and show its exit code and the end of its output.

    It gets no input. At its end or its timeout, its whole process group is ended.
    """

    destructive = open_world = True

    command: _Line
    name: Annotated[_Name | None, Meta(description="What to call it in the trace.")] = None
    timeout: _Timeout = TIMEOUT

    def answer(self, store: Store) -> Reply:
        return _run(store, self.name, self.command, self.timeout)


class SaveCommand(Tool, kw_only=True):
    """Save a command to afterlog.toml, for run_saved. It replaces one of the same name."""

    destructive = idempotent = True

    name: _Name
    command: _Line
    intent: Annotated[Line, Meta(description="What it is for, and when to run it.")]
    timeout: _Timeout = TIMEOUT

    def answer(self, store: Store) -> Reply:
        line = _VARIABLE.sub("$X", self.command)
        masker = masker_for(store.settings.privacy())
        if masker.hides(line) or masker.hides(self.intent):
            raise UsageError(
                "That seems to hold a secret, and afterlog.toml is often shared. "
                "Use an environment variable, such as $API_TOKEN, in its place."
            )
        path = settings_editor.project_file(store.settings.cwd)
        command = Command(self.command, self.intent, self.timeout)
        replaced = settings_editor.save_command(path, self.name, command)
        return _saved(path, replaced, f"To run it: run_saved {json.dumps({'name': self.name})}")


class ListCommands(Reader, kw_only=True):
    """List the saved commands, each with its intent."""

    def answer(self, store: Store) -> Reply:
        if saved := commands(store.settings):
            return Reply(plain(value_blocks(to_builtins(saved))), ["To run one, use run_saved."])
        return Reply(notes=["No commands are saved. To add one, use save_command."])


class RunSaved(Tool, kw_only=True):
    """Run a saved command by its name, as run_command would. See list_commands."""

    destructive = open_world = True

    name: str
    timeout: Annotated[Seconds | None, Meta(description="In place of the saved one.")] = None

    def answer(self, store: Store) -> Reply:
        saved = commands(store.settings)
        if not (command := saved.get(self.name)):
            names = ", ".join(saved) or "none"
            raise NotFoundError(f"No command is saved as {self.name!r}. Those saved: {names}.")
        return _run(store, self.name, command.run, self.timeout or command.timeout)


class SaveCheck(Tool, kw_only=True):
    """Validate a rule for `check` and save it to afterlog.toml, replacing one of its name."""

    destructive = idempotent = True

    name: _Name
    rule: Annotated[dict[str, Any], Meta(description=_RULE_HELP)]

    def answer(self, store: Store) -> Reply:
        path = settings_editor.project_file(store.settings.cwd)
        replaced = settings_editor.save_check(path, self.name, self.rule)
        return _saved(path, replaced, "To hold a run against it, use check.")


def _saved(path: Path, replaced: bool, advice: str) -> Reply:
    instead = ", in place of the one with that name" if replaced else ""
    return Reply(notes=[f"Saved to {str(path)!r}{instead}.", advice])


def _argv(line: str) -> list[str]:
    """Split a command line. One that needs no shell runs without, and is recorded as written."""
    with suppress(ValueError):
        if shlex.join(words := shlex.split(line)) == line and shutil.which(words[0]):
            return words
    return ["sh", "-c", line]


def _run(store: Store, name: str | None, line: str, seconds: float) -> Reply:
    """Run a line under `afterlog run`. The reply is read back from the store, so it is masked."""
    settings = store.settings
    if not settings.enabled:
        raise AfterlogError("Nothing was run, since AFTERLOG=0. Unset it to record.")
    run = settings.run or new_run_id()
    environ = {**os.environ, "AFTERLOG_RUN": settings.run_name or run}
    wrapper = [sys.executable, "-P", "-m", "afterlog", "run", f"--store={store.path}"]
    name = name or name_of([word for word in line.split() if "=" not in word] or ["sh"])
    argv = [*wrapper, f"--name={name}", f"--kill-after={_KILL_SECONDS}", "--", *_argv(line)]
    pid, code, timed_out = run_group(argv, environ, seconds, check_cancelled)
    outcome = f"It ended with exit code {code}." if code >= 0 else f"It died of signal {-code}."
    if timed_out:
        outcome = f"It timed out after {seconds:g} s, and its process group was ended."
    with suppress(AfterlogError, OSError):
        trace = store.trace(run)
        wrapper_spans = [span for span in trace.spans if span.writer and span.writer.pid == pid]
        for span in store.whole(wrapper_spans[:1]):
            if timed_out:
                store.annotate(run, outcome, span=span.id, by="afterlog")
            reply = span_reply(trace, span, TOKENS)
            return Reply(reply.data, [outcome, *reply.notes])
    raise AfterlogError(
        f"{outcome} No record of it can be read from {store.location}, so its output is lost. "
        "See: afterlog doctor"
    )
