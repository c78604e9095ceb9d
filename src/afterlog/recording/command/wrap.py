"""Running one command and recording it as a span."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from afterlog.config.files import find_upwards
from afterlog.config.settings import Privacy
from afterlog.model.records import Kind
from afterlog.recording.command import process
from afterlog.recording.command.arguments import masked_arguments, name_of
from afterlog.recording.command.notes import Notes
from afterlog.recording.command.output import MAX_IMAGES, Output, failure_reason
from afterlog.recording.command.session import restored_settings, session_of
from afterlog.recording.command.streams import Streams, reserve_standard_descriptors
from afterlog.recording.recorder import BaseRecorder
from afterlog.recording.sink import Sink, warn
from afterlog.recording.span import Span
from afterlog.storage.masking.masker import masker_for

_GIT_SECONDS = 2
_LONGEST_REASON = 300
_BROKEN_PIPE = (-signal.SIGPIPE, 128 + signal.SIGPIPE)

Interposer = Callable[[Span, list[str], dict[str, str]], AbstractContextManager[list[str]]]
"""Something that lasts as long as the command, such as a proxy.

It is given the command's span, words and environment. It may change the environment, and yields
the words to run. Signals are blocked by then, so it may start threads.
"""


class Result(NamedTuple):
    """`code` is negative for a signal.

    `mid_line` says that stderr's last line has no end yet. If the output was not all `delivered`,
    its reader has stalled, and writing more would hang.
    """

    name: str
    code: int
    reason: str | None
    ms: float = 0
    mid_line: bool = False
    delivered: bool = True


def wrap(
    argv: list[str],
    *,
    name: str | None = None,
    kind: Kind = "command",
    stage: str | None = None,
    labels: Mapping[str, str] = {},
    scope: str | None = None,
    store: str | None = None,
    kill_after: float | None = None,
    interposer: Interposer | None = None,
) -> Result:
    """Run and record a command. It takes over this process's signals and descriptors.

    With recording off and no `interposer`, this process is replaced by the command, and the call
    does not return.
    """
    reserve_standard_descriptors()
    if stage:
        os.environ["AFTERLOG_STAGE"] = stage
    with restored_settings():
        recorder, session = BaseRecorder(store, scope=scope), session_of(os.environ)
    if not ((sink := recorder.sink) or interposer):
        return _run_unrecorded(argv)
    masker = masker_for(sink.privacy if sink else Privacy())
    masked_argv = masked_arguments(argv, masker, sink.scope if sink and sink.project else "")
    name = masker.text(name or name_of(masked_argv))
    fields = _span_fields(masked_argv, sink) | session if sink else {}
    child = process.Child(kill_after)
    with recorder.labels(**labels), recorder.span(name, kind=kind, **fields) as span:
        began = perf_counter()
        environ = process.without_python_locale(recorder.environ())
        streams = Streams()
        message: str | None
        around = interposer(span, argv, environ) if interposer else nullcontext(argv)
        with _notes(span) as path, around as words:
            environ["AFTERLOG_NOTES"] = path
            try:
                child.start(words, environ, streams.inlets, temp=path)
            except OSError as error:
                code, message = _not_started(masked_argv[0], error)
                delivered = True
            else:
                streams.start()
                code, message = child.wait(streams), None
                delivered = streams.finish(lambda: child.told_to_end(code))
        message = message or _record_output(span, code, streams.outputs, masker.text)
        # To the command, a write that failed here looked like success, or like a broken pipe.
        if failure := streams.failure():
            if not code or (code in _BROKEN_PIPE and failure.code != -signal.SIGPIPE):
                code, message = failure
            elif delivered and failure.code != -signal.SIGPIPE:
                message = failure.reason
        _end(span, code, message, interrupted=signal.SIGINT in child.received)
    mid_line = any(output.mid_line for output in streams.outputs[-1:])
    return Result(name, code, message, (perf_counter() - began) * 1000, mid_line, delivered)


def _end(span: Span, code: int, message: str | None, *, interrupted: bool) -> None:
    span.set(**({"signal": _signal_name(-code)} if code < 0 else {"exit_code": code}))
    if message:
        span.fail(message)
    cancelled = code in (-signal.SIGINT, -signal.SIGPIPE) or (code and interrupted)
    span.end(status="cancelled" if cancelled else None)


def _span_fields(argv: Sequence[str], sink: Sink) -> dict[str, object]:
    """Return the fields of the command's span."""
    settings = sink.settings
    commit = _git_commit(settings.cwd)
    return {
        "command": shlex.join(argv),
        "args": argv[1:],
        "cwd": str(settings.cwd),
        "agent": settings.agent,
    } | ({"git": commit} if commit else {})


def _git_commit(folder: Path) -> str | None:
    """Return the git commit that is checked out in a folder, if there is one."""
    with suppress(OSError, subprocess.SubprocessError):
        if find_upwards(".git", folder):
            words = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS
            )
            return done.stdout.decode().strip()
    return None


@contextmanager
def _notes(span: Span) -> Iterator[str]:
    """Yield the path of a notes file, which is read for as long as the block lasts."""
    try:
        notes = Notes(span)
    except OSError as error:
        warn("cannot make the notes file", f"{error}. The command goes on.")
        yield os.devnull
        return
    try:
        yield notes.path
    finally:
        notes.finish()


def _record_output(
    span: Span, code: int, outputs: Sequence[Output], mask: Callable[[str], str]
) -> str | None:
    """Record what the command printed, and return why it failed if it did."""
    tails = [output.tail(mask) for output in outputs]
    images = list(dict.fromkeys(path for output in outputs for path in output.images()))
    span.set(
        output="\n".join(tail.removesuffix("\n") for tail in tails if tail),
        output_bytes=sum(output.size for output in outputs),
        **({"images": images[:MAX_IMAGES]} if images else {}),
    )
    if code < 0:
        return "interrupted" if code == -signal.SIGINT else f"killed by {_signal_name(-code)}"
    return (failure_reason(tails) or f"exit code {code}")[:_LONGEST_REASON] if code else None


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")


def _run_unrecorded(argv: list[str]) -> Result:
    # A script that appends to its notes file must still have one.
    environ = process.without_python_locale(os.environ | {"AFTERLOG_NOTES": os.devnull})
    try:
        process.exec_command(argv, environ)
    except OSError as error:
        return Result(name_of(argv), *_not_started(argv[0], error))


def _not_started(program: str, error: OSError) -> tuple[int, str]:
    """Return the exit code and the message that a shell would give for this error."""
    if isinstance(error, FileNotFoundError):
        return 127, f"{program}: command not found"
    return 126, f"{program}: {error.strerror}"
