"""A span that is being recorded."""

import os
from collections.abc import Callable, Iterable, Mapping
from sys import _getframe
from time import perf_counter_ns
from types import TracebackType
from typing import Any, Self

from msgspec import Struct, field

from afterlog.config.settings import Settings
from afterlog.model.ids import new_span_id
from afterlog.model.records import END, UPDATE, VERSION, Outcome, Record
from afterlog.recording import fields
from afterlog.recording.context import (
    GENERATOR_FLAGS,
    GeneratorFrame,
    get_current,
    reset_current,
    set_current,
)
from afterlog.recording.sink import Sink
from afterlog.storage.clock import Clock
from afterlog.storage.json_values import to_json_fields, to_text
from afterlog.storage.posix import after_fork
from afterlog.storage.signals import reraise_from_signal_handler

PID = os.getpid()


def _update_pid() -> None:
    global PID
    PID = os.getpid()


after_fork(_update_pid)


class Span(Struct, eq=False):  # without gc, freeing a long chain of spans overflows the C stack
    """A step of a run. It starts when it is made, and ends with its `with` block or `end()`.

    Inside the block it is the parent of new spans and events. No method raises. A span with no
    sink records nothing.
    """

    sink: Sink | None = None
    run: str = ""
    id: str = ""
    source: str | None = None
    clock: Clock = field(default_factory=Clock)
    # The rest is set by `start`. Without it, this is a handle on a span that is not ours to end.
    _began: int = 0
    _pid: int = 0
    _open: bool = False
    outer: "Span | None" = None
    home: GeneratorFrame | None = None
    abandoned: bool = False
    remote: bool = False
    _failure: str | None = None
    _token: Any = None

    def __enter__(self) -> Self:
        self._token = set_current(self)
        if _getframe(1).f_code.co_flags & GENERATOR_FLAGS:
            self.home = GeneratorFrame.enter(_getframe(1), self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            reset_current(self._token if get_current() is self else None)  # type: ignore[arg-type]
            if self.home is not None:
                self._abandon()
        except (
            TypeError,
            ValueError,
            RuntimeError,
        ) as reset_error:  # out of turn, or in another task
            reraise_from_signal_handler(reset_error)
            self._abandon()
        self.end(error)

    def __reduce__(self) -> tuple[Callable[..., "Span"], tuple[object, ...]]:
        return _unpickle, (self.sink and self.sink.settings, self.run, self.id)

    def __repr__(self) -> str:
        return f"<afterlog span {self.id or 'off'}>"

    def end(self, error: BaseException | None = None, *, status: Outcome | None = None) -> None:
        """End the span. A second call does nothing, nor does a call in a forked child.

        Args:
            error: The exception that ended it, which is stored with its traceback.
            status: `ok`, `error` or `cancelled`, in place of what `error` and `fail` imply.
        """
        if self._open and self._pid == PID and (sink := self.sink) is not None:
            self._open = False
            now, ts = self.clock.read()
            ms = (now - self._began) // 1000 / 1000
            record = Record(
                v=VERSION, ts=ts, type=END, run=self.run, span=self.id, status="ok", ms=ms
            )
            if error is None and status is None and self._failure is None:
                sink.write(record, has_text=False)
            else:
                self._write(record, lambda: fields.ending(error, self._failure, status))

    def fail(self, reason: object) -> None:
        """Make the span end as an error with this reason, without raising one."""
        self._failure = to_text(reason)

    def set(self, /, **data: object) -> None:
        """Add fields to the span, or replace earlier ones of the same names."""
        if data:
            self._update(lambda: {"data": to_json_fields(data)})

    def usage(
        self,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        cache_write_1h: int | None = None,
        partial: bool = False,
    ) -> None:
        """Record a model call's tokens so far. Of several reports, the largest counts.

        Args:
            input: Input tokens that were not read from or written to a cache.
            output: Output tokens, reasoning included.
            cache_read: Input tokens that were read from the provider's cache.
            cache_write: Input tokens that were written to it.
            cache_write_1h: The part of `cache_write` that is kept for an hour.
            partial: Whether the final count never came, so that `output` is a lower bound.
        """
        counts = (input, output, cache_read, cache_write, cache_write_1h)
        self._update(lambda: {"usage": fields.usage(counts, partial)})

    def findings(self, findings: Iterable[str | Mapping[str, object]]) -> None:
        """Record the rules that fired on this span's work, in place of any earlier findings.

        Args:
            findings: Rule ids, or mappings with `rule` and `message`. `[]` means checked and clean.
        """
        self._update(lambda: {"findings": fields.findings(findings)})

    def artifact(self, name: str, content: object) -> None:
        """Store content under a name.

        Args:
            name: What to call it, such as `brief.md`.
            content: Text or bytes, or any other value, which is stored as JSON.
        """
        self._update(lambda: {"artifacts": [fields.artifact(name, content)]})

    def event(self, type: str, /, **data: object) -> None:
        """Record something that happened in this span.

        Args:
            type: A dotted name, such as `guard.decision`.
            **data: The event's fields.
        """
        self._event(type, data)

    def _event(self, name: str, data: dict[str, Any]) -> None:
        if self.sink:
            ts, run, span = self.clock.read()[1], self.run or None, self.id or None
            record = Record(v=VERSION, ts=ts, type="", run=run, span=span, id=new_span_id())
            self._write(record, lambda: fields.event(name, data, self.source))

    def _abandon(self) -> None:
        """Mark the span as left out of turn, so that no context adds more children to it."""
        if self.home is not None:
            self.home.leave(self)
        self.abandoned, self.home, self._token = True, None, None

    def _update(self, changes: Callable[[], dict[str, Any]]) -> None:
        if self.sink and self.id and not self.remote:
            ts = self.clock.read()[1]
            self._write(Record(v=VERSION, ts=ts, type=UPDATE, run=self.run, span=self.id), changes)

    def _write(self, record: Record, changes: Callable[[], dict[str, Any]]) -> None:
        """Write a record with the fields that `changes` returns, and never raise."""
        assert self.sink
        try:
            for name, value in changes().items():
                setattr(record, name, value)
        except Exception as error:
            self.sink.lost(error)
        else:
            self.sink.write(record)


class _Off(Span):
    """The span of a recorder that is off. It is shared, so it keeps nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        return None

    def fail(self, reason: object) -> None:
        return None


NO_SPAN: Span = _Off()


def remote_span(sink: Sink, run: str, span_id: str) -> Span:
    """Return a handle on a span that a message names, which may be recorded elsewhere or nowhere.

    Like a span that has just begun, it is the parent of new spans inside its `with` block.
    """
    return Span(sink, run, span_id, _began=perf_counter_ns(), outer=get_current(), remote=True)


def _unpickle(settings: Settings | None, run: str, span_id: str) -> Span:
    """Return a handle on a span that was pickled in another process."""
    return Span(Sink(settings), run, span_id) if settings else NO_SPAN
