"""Decides when two calls are the same call, for `diff`, `report` and the symptoms."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from afterlog.analysis.chance import without_chance
from afterlog.model.labels import LABELS
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace
from afterlog.model.values import NOT_STORED

RESULT_FIELDS = ("output", "result", "exit_code", "signal")
"""The fields of a span's data that hold what the call gave back."""

_NOT_ARGUMENTS = frozenset({*RESULT_FIELDS, "traceback", "full_error", "output_bytes", LABELS})
_TRACKING_FIELDS = frozenset({"call_id", "request_id", "trace_id"})
_CHANCE_ARGUMENTS = frozenset({"tool_call_id", "tool_use_id", "idempotency_key"})
# A model rewords these while it runs the same command.
_ABOUT_A_COMMAND = _CHANCE_ARGUMENTS | {"description", "justification"}
_LIMITS = frozenset({"timeout", "timeout_ms", "yield_time_ms", "max_output_tokens", "max_tokens"})
_LEADING_SLEEP = re.compile(r"sleep [\d.]+[smh]? *(?:&&|;|\n)\s*(?=\S)")
_NOT_STORED = NOT_STORED.encode()

sorted_json = msgspec.json.Encoder(order="sorted").encode
"""Encodes a value so that equal values give equal bytes."""

CallKey = tuple[str, bytes]


def request_of(call: Span) -> Any:
    """Return what a call asked for, as it is stored: a model's messages, or a tool's arguments."""
    data = call.data
    if call.kind == "model":
        return data.get("input") or data.get("prompt") or data.get("messages")
    if "input" in data:
        return without_remarks(data["input"])
    if call.kind == "command" and "command" in data:
        return data["command"]
    # A tool that was recorded from Python has its arguments at the top, under any names. Names
    # with a dot are a tracer's attributes.
    fields = {key: data[key] for key in data if key not in _NOT_ARGUMENTS and "." not in key}
    for key in _TRACKING_FIELDS.intersection(fields):
        if without_chance({key: fields[key]}) != {key: fields[key]}:
            del fields[key]
    if str(fields.get("id")).startswith(("call_", "toolu_")):
        del fields["id"]
    return without_remarks(fields)


def without_remarks(arguments: Any) -> Any:
    """Return a tool's arguments, less those that do not change what it does."""
    if type(arguments) is not dict:
        return arguments
    is_command = "command" in arguments or "cmd" in arguments
    remarks = _ABOUT_A_COMMAND if is_command else _CHANCE_ARGUMENTS
    return {key: value for key, value in arguments.items() if key not in remarks}


def call_key(call: Span) -> CallKey | None:
    """Return a key that two calls of a run share if they asked the same tool for the same thing.

    Ids in the arguments count, since they say what the call acts on. How long it waits does not.
    The result is None if the trace does not show what was asked.
    """
    request = request_of(call)
    # A tool with a result and no arguments was recorded in full, and takes none.
    if not request and (call.kind == "model" or not (call.error or has_result(call))):
        return None
    if type(request) is dict:
        request = {key: value for key, value in request.items() if key not in _LIMITS}
        for key in ("command", "cmd"):
            if type(script := request.get(key)) is str and (sleep := _LEADING_SLEEP.match(script)):
                request[key] = script[sleep.end() :]
    text = sorted_json(request)
    return None if _NOT_STORED in text else (call.name, text)


def is_from_a_tracer(span: Span) -> bool:
    """Return whether the span has OpenTelemetry attributes, whose names hold a dot."""
    return any("." in key for key in span.data)


def has_result(call: Span) -> bool:
    """Return whether the call recorded an output, a result, an exit code or a signal."""
    return not call.data.keys().isdisjoint(RESULT_FIELDS)


def result_key(call: Span, resolve: Callable[[Any], Any] = lambda value: value) -> bytes:
    """Return a key that two calls share if they ended alike, apart from chance ids and times.

    This reads the whole result, so compare `call_key` first.

    Args:
        call: The span.
        resolve: Loads stored content. Without it, large results are alike only if they are equal.
    """
    results = resolve([call.data.get(field) for field in RESULT_FIELDS])
    return sorted_json([call.status, call.findings, without_chance([call.error, *results])])


def repeated_calls(spans: Iterable[Span]) -> set[str]:
    """Return the ids of the successful tool calls that their agent made before, to the same end."""
    groups: defaultdict[tuple[str | None, CallKey], list[Span]] = defaultdict(list)
    for span in spans:
        if span.kind in TOOL_KINDS and span.status == "ok" and (key := call_key(span)):
            groups[span.agent, key].append(span)
    repeated: set[str] = set()
    for calls in groups.values():
        if len(calls) > 1:
            firsts = {result_key(call): call.id for call in reversed(calls)}
            repeated |= {call.id for call in calls}.difference(firsts.values())
    return repeated


def second_reports(trace: Trace) -> dict[str, Span]:
    """Find the spans that only report again a model call which another span of the run reports.

    A framework's span around the client's is one. It stays a step of its own if it holds more, or
    ended in another way.

    Returns:
        By the id of each such span, the span that stands for the call.
    """
    models = [span for span in trace.spans if span.kind == "model"]
    counted = {span.call: span for span in models if span.call and not span.duplicate}
    reports: dict[str, Span] = {}
    for span in reversed(models):
        if not span.duplicate or span.findings is not None or span.artifacts:
            continue
        parent, inside, other = trace.parent(span), trace.children(span), None
        if len(inside) == 1 and inside[0].kind == "model":
            other = reports.get(inside[0].id, inside[0])
        elif not inside:
            is_inside_call = parent and parent.kind == "model" and not parent.duplicate
            other = parent if is_inside_call else counted.get(span.call or "")
        if other and other.status == span.status:
            reports[span.id] = other
    return reports
