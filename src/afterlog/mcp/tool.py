"""A tool is a struct: its fields are the arguments, and its docstring is the description."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from afterlog.mcp.reply import TOKENS, Reply, most_rows
from afterlog.operations.store import Store

T = TypeVar("T")

Count = Annotated[int, Meta(ge=1, le=1000)]
Skip = Annotated[int, Meta(ge=0, le=10**6, description="How many rows to pass over.")]

_MAX_CACHED_REPLIES = 4
_CACHE_SECONDS = 300


class _ReplyCache:
    """Long replies, by the call that asks for the next part. Remaking them would be quadratic."""

    def __init__(self) -> None:
        self._replies: dict[str, tuple[float, Reply]] = {}
        self._lock = threading.Lock()

    def put(self, key: str, reply: Reply) -> None:
        with self._lock:
            self._replies[key] = time.time() + _CACHE_SECONDS, reply
            if len(self._replies) > _MAX_CACHED_REPLIES:
                del self._replies[next(iter(self._replies))]

    def pop(self, key: str) -> Reply | None:
        with self._lock:
            expires, reply = self._replies.pop(key, (0, None))
        return reply if time.time() < expires else None


_LONG_REPLIES = _ReplyCache()


class Tool(Struct, kw_only=True, forbid_unknown_fields=True):
    """One call of a tool.

    The first four class variables are the tool's MCP annotations. `first_arguments` orders its
    schema, and `aliases` maps other accepted names to its arguments.
    """

    read_only: ClassVar[bool] = False
    destructive: ClassVar[bool] = False
    idempotent: ClassVar[bool] = False
    open_world: ClassVar[bool] = False
    first_arguments: ClassVar[tuple[str, ...]] = ()
    aliases: ClassVar[dict[str, str]] = {}

    def answer(self, store: Store) -> Reply:
        """Do what the call asks. Raise AfterlogError to make it fail."""
        raise NotImplementedError

    def reply(self, store: Store) -> str:
        """Return the text to send to the agent."""
        return self.answer(store).text()


class Reader(Tool, kw_only=True):
    """A tool that changes nothing. A long reply comes in parts of `max_tokens`."""

    read_only = idempotent = True

    offset: Annotated[int, Meta(description="First character to show; negative: from the end.")] = 0
    max_tokens: Annotated[int, Meta(ge=500, le=100_000)] = TOKENS

    def reply(self, store: Store) -> str:
        def cache_key(offset: int) -> str:
            return repr((store.location, replace(self, offset=offset, max_tokens=TOKENS)))

        reply = _LONG_REPLIES.pop(cache_key(self.offset)) or self.whole_reply(store)
        text, end = reply.part(self.max_tokens, self.offset)
        if end < len(reply.data):
            _LONG_REPLIES.put(cache_key(end), reply)
        return text

    def whole_reply(self, store: Store) -> Reply:
        """Return the reply before it is cut into parts."""
        return self.answer(store)

    def page(
        self,
        rows: Sequence[T],
        view: Callable[[Sequence[T]], str],
        skip: int,
        limit: int,
        rest: str,
    ) -> tuple[str, list[str]]:
        """Return the text of the rows that fit, and a note on how to get the `rest`.

        A row past `limit` is not shown: it only says that there are more.
        """
        shown = most_rows(rows[:limit], view, self.max_tokens)
        more = f"Left out: {rest}. For those, call again with skip={skip + len(shown)}."
        return view(shown), [more] if len(shown) < len(rows) else []


def no_results(what: str, store: Store, *advice: str) -> Reply:
    """Return the reply that there is no `what` in the store."""
    return Reply(notes=[f"No {what} in {store.location!r}.", *advice])
