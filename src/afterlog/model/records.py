"""One line of a trace file, format version 1."""

from datetime import datetime
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct

VERSION: Final = 1

START: Final = "span.start"
UPDATE: Final = "span.update"
END: Final = "span.end"
SPAN_TYPES: Final = frozenset({START, UPDATE, END})

Kind = Literal["agent", "step", "model", "tool", "command", "wait", "attempt"]
Outcome = Literal["ok", "error", "cancelled"]
Status = Literal["ok", "error", "cancelled", "running", "crashed", "unfinished"]
Origin = Literal["hook", "http", "import"]

MAX_COUNT: Final = 10**12
MAX_MS: Final = 10**13
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
TOKEN_FIELDS: Final = ("input", "output", "cache_read", "cache_write", "cache_write_1h")


class Usage(Struct, omit_defaults=True, frozen=True, gc=False):
    """The tokens of one model call. A count that the source did not give is absent.

    `input` is uncached input, `output` includes reasoning, and `cache_write_1h` is a part of
    `cache_write`. `partial` says that the final count never came, so `output` is a lower bound.
    """

    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_1h: Count | None = None
    partial: bool = False

    @property
    def total(self) -> int:
        cached = (self.cache_read or 0) + (self.cache_write or 0)
        return (self.input or 0) + (self.output or 0) + cached


class Finding(Struct, omit_defaults=True, frozen=True, gc=False):
    """A rule that fired on a span's work."""

    rule: str
    message: str | None = None


class Artifact(Struct, omit_defaults=True, frozen=True):
    """Named content. The writer fills in `size`, in bytes."""

    name: str
    format: Literal["text", "json", "bytes"]
    value: Any
    size: int | None = None


class Process(Struct, omit_defaults=True, frozen=True, gc=False):
    """The process that writes a span, named well enough to ask later whether it is alive."""

    host: str
    pid: int
    boot: str | None = None
    pid_ns: int | None = None
    started: int | None = None
    machine: str | None = None


class Record(Struct, omit_defaults=True, kw_only=True, gc=False):
    """A span's start, update or end, or an event."""

    v: Literal[1]
    ts: str
    type: str
    run: str | None = None
    span: str | None = None
    parent: str | None = None
    id: str | None = None
    kind: str | None = None
    name: str | None = None
    status: Outcome | None = None
    ms: Annotated[float, Meta(ge=0, le=MAX_MS)] | None = None
    error: str | None = None
    summary: str | None = None
    source: str | None = None
    scope: str | None = None
    project: str | None = None
    origin: Origin | None = None
    call: str | None = None
    writer: Process | None = None
    usage: Usage | None = None
    findings: list[Finding] | None = None
    artifacts: list[Artifact] | None = None
    data: dict[str, Any] | None = None


class StoredRecord(Record, kw_only=True):
    """A record as it is read back, with its time parsed."""

    ts: Annotated[datetime, Meta(tz=True)]  # type: ignore[assignment]
