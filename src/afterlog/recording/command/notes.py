"""The notes file, through which a command in any language adds to its own record."""

import codecs
import os
import threading
from typing import Annotated, Any

import msgspec

from afterlog.model.ids import new_span_id
from afterlog.model.limits import TooLargeError, check_values
from afterlog.model.records import END, MAX_MS, START, VERSION, Finding, Record
from afterlog.model.times import SECOND, format_timestamp, now
from afterlog.recording.command.notes_file import NotesFile
from afterlog.recording.span import Span
from afterlog.storage.json_values import MAX_VALUE_BYTES, to_json_fields

_POLL_SECONDS = 0.1
_MAX_WARNINGS = 10
_RESERVED_FIELDS = frozenset(
    {"command", "args", "cwd", "git", "exit_code", "signal", "output", "output_bytes", "images"}
    | {"agent", "stage", "session_run", "session_call", "waited_ms", "notes_skipped"}
)


class _Note(msgspec.Struct):
    wait: str | None = None
    findings: list[str | Finding] | None = None
    artifact: str | None = None


class _Length(msgspec.Struct):
    seconds: Annotated[float, msgspec.Meta(ge=0, le=MAX_MS // 1000)]


class _Wait(msgspec.Struct):
    name: str
    length_us: int
    noted_us: int
    data: dict[str, Any]
    id: str = msgspec.field(default_factory=new_span_id)
    written_us: int | None = None


class Notes:
    """Lines are taken in as they arrive. A bad one is reported, and costs only itself.

    A wait's end is written at once, so that a kill cannot lose it. Its start follows when the
    command is over, and it is known where all the waits fit.
    """

    def __init__(self, span: Span) -> None:
        self._file = NotesFile()
        self.path = self._file.path
        self._span = span
        self._lines = self._skipped = self._waited_us = 0
        self._findings: list[Any] = []
        self._waits: list[_Wait] = []
        self._done = threading.Event()
        self._began_us = now()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        ended_us = now()
        self._done.set()
        self._thread.join()
        self._read(to_the_end=True)
        self._file.remove()
        for wait, (start, end) in zip(
            self._waits, _schedule_waits(self._waits, self._began_us, ended_us), strict=True
        ):
            self._write(wait, START, start)
            if wait.written_us != end - start:  # of two ends, the later counts
                self._end(wait, end if wait.written_us is None else now(), end - start)

    def _follow(self) -> None:
        """Read new lines until the command ends."""
        while not self._done.wait(_POLL_SECONDS):
            known = len(self._waits)
            self._read(to_the_end=False)
            new = self._waits[known:]
            for wait, (start, end) in zip(
                new, _schedule_waits(new, self._began_us, now()), strict=True
            ):
                self._end(wait, end, end - start)

    def _read(self, to_the_end: bool) -> None:
        changes: dict[str, Any] = {}
        findings = False
        for line in self._file.new_lines(to_the_end=to_the_end):
            self._lines += 1
            try:
                if len(line) == MAX_VALUE_BYTES and not line.endswith(b"\n"):
                    raise TooLargeError("it is over 64 MiB")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    findings = self._apply_line(line, changes) or findings
            except (ValueError, RecursionError, OSError) as error:
                changes["notes_skipped"] = self._skipped = self._skipped + 1
                if self._skipped <= _MAX_WARNINGS:
                    message = f"line {self._lines} was skipped: {error}"
                    self._span.event("log", level="warning", logger="notes", message=message)
        if findings:
            self._span.findings(self._findings)
        if changes:
            self._span.set(**changes)

    def _apply_line(self, line: bytes, changes: dict[str, Any]) -> bool:
        """Apply one line of the file, and return whether it held findings."""
        check_values(line)
        fields = msgspec.json.decode(line, type=dict[str, Any])
        note = msgspec.convert(fields, _Note)
        facts = {key: value for key, value in fields.items() if key not in _Note.__struct_fields__}
        if note.artifact is not None:
            self._span.artifact(note.artifact, _read_artifact(note.artifact))
        if note.wait is None:
            changes |= {
                f"note_{k}" if k in _RESERVED_FIELDS else k: value for k, value in facts.items()
            }
        else:
            length = round(msgspec.convert(fields, _Length, strict=False).seconds * SECOND)
            self._waits.append(_Wait(note.wait, length, now(), facts))
            self._waited_us += length
            changes["waited_ms"] = self._waited_us / 1000
        self._findings += msgspec.to_builtins(note.findings or [])
        return note.findings is not None

    def _end(self, wait: _Wait, at_us: int, length_us: int) -> None:
        self._write(wait, END, at_us, status="ok", ms=length_us / 1000)
        wait.written_us = length_us

    def _write(self, wait: _Wait, type: str, at_us: int, **fields: Any) -> None:
        span = self._span
        record = Record(
            v=VERSION, ts=format_timestamp(at_us), type=type, run=span.run, span=wait.id, **fields
        )
        record.parent, record.kind, record.name = span.id, "wait", wait.name
        record.data = to_json_fields(wait.data)
        if span.sink:
            span.sink.write(record)


def _schedule_waits(waits: list[_Wait], began_us: int, ended_us: int) -> list[tuple[int, int]]:
    """Return a start and an end for each wait. A note gives a length but no time.

    Each wait ends as near its note as it can without overlapping another. Waits that cannot all fit
    in the command's time ran side by side, and so they overlap.
    """
    starts, limit = [], ended_us
    for wait in reversed(waits):
        limit = min(limit, wait.noted_us) - wait.length_us
        starts.append(limit)
    placed, free = [], began_us
    for wait, start in zip(waits, reversed(starts), strict=True):
        free = min(max(start, free) + wait.length_us, ended_us)
        placed.append((max(free - wait.length_us, began_us), free))
    return placed


def _read_artifact(path: str) -> str | bytes:
    """Return an artifact file's content: text if it is UTF-8, and bytes otherwise."""
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        raise FileNotFoundError(f"{path} is not a file")
    with open(path, "rb") as file:
        data = file.read(MAX_VALUE_BYTES + 1)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
