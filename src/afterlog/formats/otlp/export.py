"""Converting a run to OTLP spans, with the current GenAI attribute names."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from afterlog.formats.genai.export import input_messages, output_messages
from afterlog.formats.otlp import roundtrip, wire
from afterlog.formats.otlp.spans import describe, hex_id
from afterlog.formats.otlp.wire import Attributes, SpanGroup, WireEvent, WireSpan, drop_empty
from afterlog.model.ids import derive_span_id
from afterlog.model.labels import ATTRIBUTE_PREFIX, LABELS
from afterlog.model.records import Usage
from afterlog.model.rows import TOOL_KINDS, Event, Span
from afterlog.model.scopes import split_key
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID, TURN

CRASHED = "crashed: the process ended before this span did"
_INTERNAL, _CLIENT = wire.KINDS.index("internal"), wire.KINDS.index("client")
_STANDARD_LABELS = {
    "user": "user.id",
    "session": "session.id",
    "branch": "vcs.ref.head.name",
    "commit": "vcs.ref.head.revision",
}
_MAX_NS = 2**64 - 1


def sender(scope: str, host: str | None) -> SpanGroup:
    """Return the resource and library for an export, given a scope key and a host name."""
    resource = {"service.name": split_key(scope)[0], roundtrip.SCOPE: scope, "host.name": host}
    return SpanGroup(drop_empty(**resource), {"name": roundtrip.LIBRARY}, [])


def to_spans(
    trace: Trace, resolve: Callable[[Any], Any], parents: Mapping[str, str]
) -> Iterator[WireSpan]:
    """Yield a run's spans, root first.

    `resolve` replaces content references with their values. `parents` has the recorded parent of
    each span that was put under a synthetic root.
    """
    events: defaultdict[str, list[Event]] = defaultdict(list)
    for event in trace.events:
        events[event.span if event.span in trace.by_id else trace.root.id].append(event)
    run = hex_id(trace.run.id, 32)

    def data_of(holder: Span | Event) -> dict[str, Any]:
        """Merging spans loses the order of their labels, so each holder gets the final ones."""
        data: dict[str, Any] = resolve(holder.data)
        return data | {LABELS: trace.run.labels} if LABELS in data else data

    for span in trace.spans:
        data = data_of(span)
        wire_span = _span(run, span, data)
        if span is trace.root:
            wire_span.attributes |= _label_attributes(trace.run.labels)
        original = _original(span, resolve)
        if span is trace.root and _may_continue(trace):
            original.status = "unfinished"
        if span.parent == SYNTHETIC_ROOT_ID:
            original.parent = parents.get(span.id, "")
        original.note_differences(data, describe(wire_span).data)
        wire_span.events = [_event(event, span, data_of(event)) for event in events[span.id]]
        wire_span.attributes[roundtrip.ATTRIBUTE] = roundtrip.to_json(original)
        yield wire_span


def in_batches(spans: Iterable[WireSpan], size: int) -> Iterator[list[WireSpan]]:
    """Group spans into lists of about `size` characters. A larger span gets its own."""
    batch: list[WireSpan] = []
    room = size
    for span in spans:
        holders = (span.attributes, *(event.attributes for event in span.events))
        weight = sum(64 + len(str(value)) for holder in holders for value in holder.values())
        if batch and weight > room:
            yield batch
            batch, room = [], size
        batch.append(span)
        room -= weight
    if batch:
        yield batch


def _may_continue(trace: Trace) -> bool:
    """Return whether the run is a session whose end is only that of its last turn.

    If that were exported as the session's own end, it would still apply after later turns.
    """
    root, *below = trace.spans
    turns = [span for span in below if span.depth == 1 and span.name == TURN]
    return (
        bool(root.origin and root.kind == "agent" and turns)
        and (root.status, root.error) == (turns[-1].status, turns[-1].error)
        and root.end_us == max(span.end_us for span in below)
    )


def _span(run: str, span: Span, data: dict[str, Any]) -> WireSpan:
    rest = dict(data)
    name, standard = _standard_attributes(span, rest)
    if span.usage and not span.duplicate:
        standard |= _usage_attributes(span.usage)
    status, message = wire.UNSET, ""
    if span.status == "ok":
        status = wire.OK
    elif span.status in ("error", "crashed"):
        status, message = wire.ERROR, CRASHED if span.is_open else span.error or ""
        standard["error.type"] = "crashed" if span.is_open else data.get("error.type", "_OTHER")
    standard |= {"afterlog.kind": span.kind, "afterlog.status": span.status}
    return WireSpan(
        run,
        _span_id(run, span.id),
        _span_id(run, span.parent) if span.parent else "",
        name,
        _CLIENT if span.kind == "model" else _INTERNAL,
        _nanoseconds(span.start_us),
        _nanoseconds(span.end_us),
        status,
        message,
        _flatten(rest | standard),
        [],
        {},
    )


def _standard_attributes(span: Span, rest: dict[str, Any]) -> tuple[str, Attributes]:
    """Return a span's conventional name and attributes, moving their content out of `rest`."""
    subject: str | None = span.name
    if span.kind == "model":
        operation, subject = span.label("gen_ai.operation.name") or "chat", span.model
        request, reply = rest.pop("input", None), rest.pop("output", None)
        reason = span.label("finish_reason") or span.label("stop_reason")
        fields = {
            "gen_ai.request.model": span.label("gen_ai.request.model") or span.model,
            "gen_ai.response.model": span.model,
            "gen_ai.provider.name": span.label("provider"),
            "gen_ai.input.messages": input_messages(request) if request else None,
            "gen_ai.output.messages": output_messages(reply, reason) if reply else None,
        }
    elif span.kind in TOOL_KINDS:
        operation = "execute_tool"
        command = {"command": rest["command"]} if "command" in rest else None
        fields = {
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.call.id": rest.get("gen_ai.tool.call.id", span.call),
            "gen_ai.tool.call.arguments": rest.pop("input", command),
            "gen_ai.tool.call.result": rest.pop("output", None),
        }
    elif span.kind == "agent":
        operation, fields = "invoke_agent", {"gen_ai.agent.name": span.label("agent") or span.name}
    else:
        return span.name, {}
    known = {key: value for key, value in fields.items() if value is not None}
    return f"{operation} {subject or ''}".strip(), {"gen_ai.operation.name": operation, **known}


def _label_attributes(labels: Mapping[str, str]) -> Attributes:
    """Return an attribute for each label, and the conventional one for those that have it."""
    standard = {name: labels[key] for key, name in _STANDARD_LABELS.items() if key in labels}
    return {**standard, **{ATTRIBUTE_PREFIX + key: value for key, value in labels.items()}}


def _usage_attributes(usage: Usage) -> Attributes:
    cached = (usage.cache_read or 0) + (usage.cache_write or 0)
    counts = {
        "gen_ai.usage.input_tokens": None if usage.input is None else usage.input + cached,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
    }
    return {key: count for key, count in counts.items() if count is not None}


def _original(span: Span, resolve: Callable[[Any], Any]) -> roundtrip.Original:
    # A copy of a running span never gets its end, and must not look crashed once the writer exits.
    keeps_writer = span.status == "crashed" or not (span.depth or span.is_open)
    return roundtrip.Original(
        kind=span.kind,
        name=span.name,
        stand_in=span.id == SYNTHETIC_ROOT_ID,
        status=span.status,
        untimed=span.duration_ms is None and not span.is_open,
        error=span.error,
        source=span.source,
        call=span.call,
        writer=span.writer if keeps_writer else None,
        usage=span.usage,
        findings=span.findings,
        artifacts=[replace(artifact, value=resolve(artifact.value)) for artifact in span.artifacts],
    )


def _event(event: Event, holder: Span, data: dict[str, Any]) -> WireEvent:
    original = roundtrip.Original(id=event.id, summary=event.summary, source=event.source)
    if event.span != holder.id:
        original.parent = event.span or ""
    attributes = _flatten(data)
    original.note_differences(data, attributes)
    attributes[roundtrip.ATTRIBUTE] = roundtrip.to_json(original)
    return WireEvent(event.type, _nanoseconds(event.ts_us), attributes)


def _flatten(fields: dict[str, Any]) -> Attributes:
    """Encode nested values as JSON. Back ends differ on those, but all accept lists of strings."""
    return {
        key: value if _is_simple(value) else roundtrip.to_json(value)
        for key, value in fields.items()
        if key and key != roundtrip.ATTRIBUTE and value is not None
    }


def _is_simple(value: Any) -> bool:
    if type(value) is list:
        return bool(value) and all(type(item) is str for item in value)
    return -(2**63) <= value < 2**63 if type(value) is int else type(value) in (str, bool, float)


def _span_id(run: str, span: str) -> str:
    return derive_span_id("stand-in", run) if span == SYNTHETIC_ROOT_ID else hex_id(span, 16)


def _nanoseconds(microseconds: int) -> int:
    return min(max(microseconds * 1000, 0), _MAX_NS)
