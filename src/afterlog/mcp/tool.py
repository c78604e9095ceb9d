"""A tool is a struct: its fields are the arguments, and its docstring is the description."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from afterlog.mcp.reply import TOKENS, Reply, most_rows
from afterlog.operations.store import Store

T = TypeVar("T")

Run = Annotated[
    str | None, Meta(description="A run's id, or its start. Default: this project's latest run.")
]
OnlyRun = Annotated[str | None, Meta(description="Only this run. Default: all runs.")]
_When = Annotated[str | None, Meta(description="30m, 2h, 3d, yesterday, last-week or a date.")]
Count = Annotated[int, Meta(ge=1, le=1000)]
Skip = Annotated[int, Meta(ge=0, le=10**6, description="How many rows to pass over.")]

_MOST_HELD = 4
_HELD_SECONDS = 300


class _Unfinished:
    """Long replies, by the call that reads on. Making one anew for each part would be quadratic."""

    def __init__(self) -> None:
        self._replies: dict[str, tuple[float, Reply]] = {}
        self._lock = threading.Lock()

    def hold(self, call: str, reply: Reply) -> None:
        with self._lock:
            self._replies[call] = time.time() + _HELD_SECONDS, reply
            if len(self._replies) > _MOST_HELD:
                del self._replies[next(iter(self._replies))]

    def take(self, call: str) -> Reply | None:
        with self._lock:
            until, reply = self._replies.pop(call, (0, None))
        return reply if time.time() < until else None


_UNFINISHED = _Unfinished()


class Tool(Struct, kw_only=True, forbid_unknown_fields=True):
    """The class variables are the tool's annotations."""

    read_only: ClassVar[bool] = False
    destructive: ClassVar[bool] = False
    idempotent: ClassVar[bool] = False
    open_world: ClassVar[bool] = False

    def answer(self, store: Store) -> Reply:
        raise NotImplementedError

    def reply(self, store: Store) -> str:
        return self.answer(store).text()


class Reader(Tool, kw_only=True):
    read_only = idempotent = True

    offset: Annotated[int, Meta(description="First character to show; negative: from the end.")] = 0
    max_tokens: Annotated[int, Meta(ge=500, le=100_000)] = TOKENS

    def reply(self, store: Store) -> str:
        def call_at(offset: int) -> str:
            return repr((store.location, replace(self, offset=offset, max_tokens=TOKENS)))

        reply = _UNFINISHED.take(call_at(self.offset)) or self.answer(store)
        text, end = reply.part(self.max_tokens, self.offset)
        if end < len(reply.data):
            _UNFINISHED.hold(call_at(end), reply)
        return text

    def page(
        self,
        rows: Sequence[T],
        view: Callable[[Sequence[T]], str],
        skip: int,
        limit: int,
        rest: str,
    ) -> tuple[str, list[str]]:
        """The rows that fit, and how to get the `rest`. A row past `limit` says there are more."""
        shown = most_rows(rows[:limit], view, self.max_tokens)
        more = f"Left out: {rest}. For those, call again with skip={skip + len(shown)}."
        return view(shown), [more] * (len(shown) < len(rows))


class Picker(Reader, kw_only=True):
    """A reader with the filters that pick runs, as on the command line."""

    scope: Annotated[str | None, Meta(description="Only this scope, usually a project.")] = None
    agent: Annotated[str | None, Meta(description="Only with this agent tag.")] = None
    host: Annotated[str | None, Meta(description="Only runs recorded on this host.")] = None
    since: _When = None
    until: _When = None

    def filters(self, *others: str) -> dict[str, Any]:
        names = ("scope", "agent", "host", "since", "until", *others)
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def nothing(what: str, store: Store, *advice: str) -> Reply:
    return Reply(notes=[f"No {what} in {store.location!r}.", *advice])
