"""The tools that add an agent's own account to a run."""

from typing import Annotated

from msgspec import Meta

from afterlog.mcp.reply import Reply, call
from afterlog.mcp.tool import Tool
from afterlog.model.rows import Event
from afterlog.model.times import format_timestamp
from afterlog.operations.store import Store

_Text = Annotated[str, Meta(max_length=10_000)]
_Run = Annotated[str, Meta(description="A run's id, or its start.")]
_Span = Annotated[str | None, Meta(description="The span that it is about, if any.")]


class Annotate(Tool, kw_only=True):
    """Add a note to a run for later readers, such as the cause that you found.

    It is stored as your claim, with the server's time, and cannot be changed. It takes no time or
    duration, and leaves the run's status as it is.
    """

    run: _Run
    note: _Text
    span: _Span = None

    def answer(self, store: Store) -> Reply:
        by = _author(store)
        return _confirmation(store.annotate(self.run, self.note, span=self.span, by=by, claim=True))


class Decide(Tool, kw_only=True):
    """Add a decision of yours to a run, with its reason. Like a note, it is your claim."""

    run: _Run
    decision: _Text
    reason: _Text | None = None
    span: _Span = None

    def answer(self, store: Store) -> Reply:
        by = _author(store)
        return _confirmation(
            store.decide(self.run, self.decision, self.reason, span=self.span, by=by)
        )


class Score(Tool, kw_only=True):
    """Add a number to a run that says how well it did. The latest of a name counts.

    list_runs can then filter by it, and compare gives its mean for each group.
    """

    run: _Run
    name: Annotated[str, Meta(description="What was measured, such as correct or helpful.")]
    value: float
    comment: _Text | None = None

    def answer(self, store: Store) -> Reply:
        by = _author(store)
        return _confirmation(store.score(self.run, self.name, self.value, self.comment, by=by))


def _author(store: Store) -> str:
    return store.settings.agent or "agent"


def _confirmation(event: Event) -> Reply:
    suggestion = call("events", event.run or "", type=event.type)
    return Reply(
        notes=[f"Added as your claim at {format_timestamp(event.ts_us)}. To read it: {suggestion}"]
    )
