"""The guard between the traced program and the writer: no failure in here reaches the program."""

import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from msgspec.structs import replace

from afterlog.config.files import ConfigError
from afterlog.config.settings import Privacy, Settings
from afterlog.model.ids import new_run_id, new_span_id
from afterlog.model.labels import LABELS
from afterlog.model.records import VERSION, Record
from afterlog.model.scopes import split_key
from afterlog.model.times import format_timestamp, now
from afterlog.recording.git import checkout
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.signals import reraise_from_signal_handler
from afterlog.storage.writer import Writer, stem_for, writer_for

_warned: set[str] = set()


class Sink:
    """Writes to one scope of one store. A failed write is counted, and reported once on stderr.

    Attributes:
        identity: The fields to add to the first span that this process has in a run.
        run_identity: The same for a span that may be a run's root: also git's branch and commit.
    """

    def __init__(self, settings: Settings) -> None:
        self.privacy = _privacy(settings)
        scope = masker_for(self.privacy).scope(settings.scope, str(settings.cwd))
        self.settings = settings = replace(settings, scope=scope)
        self.scope, self.project = split_key(scope)
        self.script = _script_name()
        facts = {"agent": settings.agent, "stage": settings.stage, "run_name": settings.run_name}
        self.identity: dict[str, Any] = {key: value for key, value in facts.items() if value}
        if settings.labels:
            self.identity[LABELS] = settings.labels
        self.run_identity = checkout(settings.cwd) | self.identity
        self.dropped = 0
        self._unreported = 0
        self._reason = ""
        self._writer = None
        if settings.layout != "run":
            self._writer = writer_for(settings.store, settings.scope, self.privacy)

    def write(self, record: Record, has_text: bool = True) -> None:
        """Write a record, as `Writer.write` does, but never raise."""
        try:
            writer = self._writer or writer_for(
                self.settings.store, self.settings.scope, self.privacy, stem_for("run", record.run)
            )
            writer.write(record, has_text)
        except Exception as error:
            self.lost(error)
        else:
            if self._unreported:
                self._report_dropped(writer, record.run)

    def new_run(self) -> str:
        """Return the id for a new run, whose first record is about to be written."""
        run = new_run_id()
        if self._writer:
            self._writer.note_new_run(run)
        return run

    def learn(self, name: str, secret: str) -> None:
        """Mask a value from now on."""
        masker_for(self.privacy).learn(name, secret)

    def lost(self, error: Exception) -> None:
        """Count a record that could not be made or written."""
        reraise_from_signal_handler(error)
        self.dropped += 1
        self._unreported += 1
        self._reason = getattr(error, "strerror", None) or type(error).__name__
        problem = f"cannot record to {self.settings.store}"
        warn(problem, f"{error}. The program goes on.", self.settings.debug)

    def _report_dropped(self, writer: Writer, run: str | None) -> None:
        """Write a `trace.dropped` event for the records that were lost since the last one."""
        count, self._unreported = self._unreported, 0
        record = Record(
            v=VERSION, ts=format_timestamp(now()), type="trace.dropped", run=run, id=new_span_id()
        )
        record.data = {"count": count, "reason": self._reason}
        try:
            writer.write(record)
        except Exception:
            self._unreported += count


def warn(problem: str, detail: str, always: bool = False) -> None:
    """Print a problem on stderr: once in a process, or every time with `always`."""
    if always or problem not in _warned:
        _warned.add(problem)
        line = f"afterlog: {problem}: {detail}\n"
        with suppress(Exception):
            stream: TextIO = sys.stderr
            if stream is sys.__stderr__:
                # Text left in the stream's buffer by a failed write would change the exit code.
                os.write(stream.fileno(), line.encode(errors="backslashreplace"))
            else:
                stream.write(line)


def _privacy(settings: Settings) -> Privacy:
    """Return the privacy settings. If they cannot be read, no content may be stored."""
    try:
        return settings.privacy()
    except ConfigError as error:
        # The masks that the file asks for are unknown, so any text might be one of its secrets.
        warn("storing no content until this is fixed", str(error), settings.debug)
        return Privacy(content=False)


def _script_name() -> str | None:
    """Return the name of the running script, or of the package for `python -m`."""
    folder, name = os.path.split(next(iter(getattr(sys, "argv", ())), ""))
    name = os.path.basename(folder) if name == "__main__.py" else name
    return name if name not in ("", "-", "-c") else None
