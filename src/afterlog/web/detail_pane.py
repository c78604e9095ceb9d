"""One span in full, as the viewer's detail pane shows it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from afterlog.analysis.causes import Causes
from afterlog.analysis.conversation import TranscriptMessage, sub_agent_reader
from afterlog.analysis.failures import Failure, Failures
from afterlog.analysis.tool_steps.steps import DERIVED
from afterlog.config.sections import user_causes
from afterlog.model.records import Artifact
from afterlog.model.rows import TOOL_KINDS, Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF
from afterlog.model.values import is_ref, text_of
from afterlog.operations.store import Store
from afterlog.render.artifacts import indented_json
from afterlog.render.events import event_text
from afterlog.render.outline import events_by_span
from afterlog.render.spending import Spent, spent_under
from afterlog.render.steps import shown_status
from afterlog.storage.shared_lists import SharingResolver
from afterlog.web.chat import pop_chat, pop_tools
from afterlog.web.display_values import display_value


def span_panes(store: Store, trace: Trace, spans: Iterable[Span]) -> Iterator[dict[str, Any]]:
    """Yield the pane's JSON for each of these spans of the trace."""
    return map(_Panes(store, trace).pane, store.whole(spans, trace))


def shown_artifact(artifact: Artifact, store: Store) -> dict[str, Any]:
    """Return an artifact with its content, in the form that the viewer draws."""
    value = store.resolve(artifact.value)
    if artifact.format == "json" and not is_ref(value):
        value = indented_json(value)
    return {"name": artifact.name, "size": artifact.size, "value": display_value(value)}


class _Panes:
    """Makes one run's panes. What takes a pass over the run is worked out once, if it is needed."""

    def __init__(self, store: Store, trace: Trace) -> None:
        self._store, self._trace, self._events = store, trace, events_by_span(trace)

    def pane(self, span: Span) -> dict[str, Any]:
        """Return a span's pane. What is null is left out, since an export has one for each span."""
        data, is_model = dict(span.data), span.kind == "model"
        fields = span.as_json() | {
            "shown_status": shown_status(span),
            "is_derived": data.pop(DERIVED) if data.get(DERIVED) is True else None,
            "replay_of": self._recorded_call(data.pop(REPLAY_OF, None)) if is_model else None,
            "chat": pop_chat(data) if is_model else [],
            "tools": pop_tools(data) if is_model else [],
            "data": [(key, display_value(value)) for key, value in data.items()],
            "artifacts": [shown_artifact(artifact, self._store) for artifact in span.artifacts],
            "events": list(map(self._event, self._events.get(span.id, []))),
            "inside": self._inside(span),
            "sub_agent": self._sub_agent(span),
            "failure": self._failure(span),
        }
        return {key: value for key, value in fields.items() if value is not None}

    def _event(self, event: Event) -> dict[str, Any]:
        return event.as_json() | {
            "text": event_text(event, self._store.catalog),
            "data": display_value(self._store.resolve(event.data)) if event.data else None,
        }

    def _recorded_call(self, recorded: Any) -> dict[str, str | None] | None:
        """Return where a replayed call's answer came from. If it was refused, there is no span."""
        if not recorded:
            return None
        run = self._trace.run.labels.get(REPLAY_OF)
        return {"run": run, "span": None if recorded == run else text_of(recorded)}

    def _inside(self, span: Span) -> dict[str, Any] | None:
        """Return the totals of the calls under a span that is no model call, if it has any."""
        if span.is_call or not self._trace.children(span):
            return None
        calls, spent = self._calls_inside.get(span.id), self._spent.get(span.id) or Spent()
        if not calls:
            return None
        is_low = span.id == self._trace.root.id and self._trace.run.lower_bound
        return {
            "model_calls": calls["model"],
            "tool_calls": calls["tool"] + calls["command"],
            "tokens": spent.tokens or None,
            "cost_usd": spent.usd or None,
            "lower_bound": spent.lower_bound or not spent.priced or is_low,
        }

    def _sub_agent(self, span: Span) -> dict[str, str | None] | None:
        """Return the task and the answer of a sub-agent, or of the tool call that started one."""
        parent = self._trace.parent(span)
        if span.kind == "agent" and parent:
            is_only_agent = len(self._agents_under(parent)) == 1
            message = self._read_sub_agent(parent if is_only_agent else span)
        elif self._agents_under(span):
            message = self._read_sub_agent(span)
        else:
            return None
        return {"task": message.task, "answer": message.result}

    def _agents_under(self, call: Span) -> list[Span]:
        """Return the agents that a tool call started."""
        children = self._trace.children(call) if call.kind == "tool" else ()
        return [child for child in children if child.kind == "agent"]

    def _failure(self, span: Span) -> dict[str, str] | None:
        """Return the cause of a failure that began in this span, if there is advice for it."""
        if shown_status(span) != "error" or span.id not in self._failures:
            return None
        cause = Causes(user_causes(self._store.settings)).of(self._failures[span.id])
        return {"cause": cause.name, "advice": cause.advice} if cause.advice else None

    @cached_property
    def _spent(self) -> dict[str | None, Spent]:
        return spent_under(self._trace)

    @cached_property
    def _calls_inside(self) -> dict[str | None, Counter[str]]:
        """How many calls of each kind are under each span. A model call counts once."""
        inside: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for span in reversed(self._trace.spans):
            if span.kind in TOOL_KINDS or (span.kind == "model" and not span.duplicate):
                inside[span.parent][span.kind] += 1
            if span.id in inside:
                inside[span.parent].update(inside[span.id])
        return inside

    @cached_property
    def _failures(self) -> dict[str, Failure]:
        origins = Failures(self._trace, self._store.resolve).origins()
        return {failure.span.id: failure for failure in origins}

    @cached_property
    def _read_sub_agent(self) -> Callable[[Span], TranscriptMessage]:
        histories = SharingResolver(self._store.index.content)
        return sub_agent_reader(self._trace, self._store.resolve, histories.resolve)
