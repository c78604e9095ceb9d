"""The types that ClickHouse and OTLP destinations of `push` share."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct, structs

from afterlog.model.errors import AfterlogError


class UnavailableError(AfterlogError):
    """The server cannot answer now. `seconds` is when to retry, if it said so."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class Pushed(Struct, kw_only=True):
    """What a push sent. ClickHouse takes `records` and `content`, and OTLP takes `spans`.

    `skipped` counts lines that were not records, `rejected` the spans that the receiver turned
    down, and `waiting` the runs that were left for later because they have not ended.
    """

    to: str
    runs: int = 0
    records: int = 0
    content: int = 0
    spans: int = 0
    skipped: int = 0
    rejected: int = 0
    waiting: int = 0
    messages: list[str] = []

    def add(self, more: "Pushed") -> None:
        """Add another part's counts to this one."""
        for field in structs.fields(Pushed)[1:]:
            setattr(self, field.name, getattr(self, field.name) + getattr(more, field.name))


class Sender(Protocol):
    """A destination of `push`. `location` names it without its credentials."""

    location: str

    def send(self) -> Iterator[Pushed]:
        """Send what is new, and yield each part once it is stored. Raises UnavailableError."""

    def close(self) -> None: ...
