"""One span in full, as the viewer's detail pane shows it."""

from collections.abc import Iterable, Iterator
from typing import Any

from afterlog.model.records import Artifact
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref
from afterlog.operations.store import Store
from afterlog.render.artifacts import indented_json
from afterlog.render.events import event_text
from afterlog.render.outline import events_by_span
from afterlog.web.chat import pop_chat
from afterlog.web.display_values import display_value


def span_panes(store: Store, trace: Trace, spans: Iterable[Span]) -> Iterator[dict[str, Any]]:
    """Yield the pane's JSON for each of these spans of the trace."""
    events = events_by_span(trace)
    for span in store.whole(spans, trace):
        yield _pane(span, events.get(span.id, []), store)


def _pane(span: Span, events: list[Event], store: Store) -> dict[str, Any]:
    data = dict(span.data)
    chat = pop_chat(data) if span.kind == "model" else []
    return span.as_json() | {
        "model": span.model,
        "chat": chat,
        "data": [(key, display_value(value)) for key, value in data.items()],
        "artifacts": [
            _artifact(artifact, store.resolve(artifact.value)) for artifact in span.artifacts
        ],
        "events": [
            event.as_json()
            | {
                "text": event_text(event, store.catalog),
                "data": display_value(store.resolve(event.data)) if event.data else None,
            }
            for event in events
        ],
    }


def _artifact(artifact: Artifact, value: Any) -> dict[str, Any]:
    if artifact.format == "json" and not is_ref(value):
        value = indented_json(value)
    return {"name": artifact.name, "size": artifact.size, "value": display_value(value)}
