"""One span in full, as the viewer's detail pane shows it."""

from collections.abc import Iterable, Iterator
from typing import Any

from afterlog.model.records import Artifact
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref
from afterlog.operations.store import Store
from afterlog.render.artifacts import indented
from afterlog.render.events import event_text
from afterlog.render.outline import events_by_span
from afterlog.web.chat import take_chat
from afterlog.web.shown import shown


def steps(store: Store, trace: Trace, spans: Iterable[Span]) -> Iterator[dict[str, Any]]:
    events = events_by_span(trace)
    for span in store.whole(spans, trace):
        yield _step(span, events.get(span.id, []), store)


def _step(span: Span, events: list[Event], store: Store) -> dict[str, Any]:
    data = dict(span.data)
    chat = take_chat(data) if span.kind == "model" else []
    return span.as_json() | {
        "model": span.model,
        "chat": chat,
        "data": [(key, shown(value)) for key, value in data.items()],
        "artifacts": [_artifact(one, store.resolve(one.value)) for one in span.artifacts],
        "events": [
            event.as_json()
            | {
                "text": event_text(event, store.catalog),
                "data": shown(store.resolve(event.data)) if event.data else None,
            }
            for event in events
        ],
    }


def _artifact(artifact: Artifact, value: Any) -> dict[str, Any]:
    if artifact.format == "json" and not is_ref(value):
        value = indented(value)
    return {"name": artifact.name, "size": artifact.size, "value": shown(value)}
