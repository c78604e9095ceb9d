"""Acolyte's events as records. A task is a run, and each generation in it is an attempt."""

from collections.abc import Iterator

import msgspec

from afterlog.formats.acolyte.entries import Entry
from afterlog.formats.base import RunLocation
from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.logs import (
    ROOT,
    EntryKeys,
    RecordFactory,
    Row,
    as_milliseconds,
    as_text,
    put_recent,
    rename_keys,
)
from afterlog.formats.usage import token_count
from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.records import SPAN_TYPES, Finding, Outcome, Record, Usage

_SCOPE = "acolyte"
_QUEUE = "queue"
_EVENTS: dict[str, tuple[str, dict[str, str], Row]] = {
    "task.state_updated": ("task.state", {"from_state": "from", "to_state": "to"}, {}),
    "rpc.task.queued": (
        "task.queued",
        {"queue_position": "position", "running_task_id": "behind"},
        {},
    ),
    "lifecycle.start": ("lifecycle.phase", {}, {"phase": "resolve"}),
    "lifecycle.prepare": ("lifecycle.phase", {}, {"phase": "prepare"}),
    "lifecycle.classify": ("route.selected", {"mode": "route"}, {}),
    "lifecycle.mode.changed": ("mode.changed", {}, {}),
    "lifecycle.guard": ("guard.decision", {}, {}),
    "lifecycle.budget": ("guard.decision", {}, {"guard": "budget"}),
    "lifecycle.signal.accepted": ("signal.accepted", {}, {}),
    "lifecycle.eval.decision": ("evaluator.decision", {"effect": "evaluator"}, {}),
    "lifecycle.eval.skipped": ("evaluator.decision", {}, {"action": "skipped"}),
    "lifecycle.completion.rejected": ("evaluator.decision", {}, {"evaluator": "completion"}),
    "lifecycle.window.drop": (
        "compaction",
        {"kept_history_tokens": "tokens_after"},
        {"trigger": "window"},
    ),
    "lifecycle.effect.lint": ("validation.result", {}, {"validator": "lint"}),
    "lifecycle.eval.verify_command": ("validation.result", {}, {"validator": "verify"}),
    "lifecycle.eval.verify_cycle": (
        "validation.result",
        {"verified": "passed"},
        {"validator": "verify-cycle"},
    ),
    "lifecycle.summary": ("run.summary", {}, {}),
    "trace.sink.dark": ("trace.dropped", {"dropped_events": "count", "kind": "reason"}, {}),
    "": ("log", {"msg": "message"}, {}),
}
"""For each event: our type, the fields to rename, and the fields that its name implies."""

_BOOKKEEPING = (
    "sequence",
    "phase_attempt",
    "logged_at",
    "request_id",
    "session_id",
    "level",
    "msg",
)
_STOPS: dict[str, Outcome] = {"failed": "error", "cancelled": "cancelled"}


class _Call(msgspec.Struct):
    """A tool call whose result has not come. A guard or an error may already have ended it."""

    key: str
    tool: str
    began: int
    ended: bool = False


class _Task(msgspec.Struct):
    """The saved state of a task. The field names are stored.

    `idle` is when the model was last free to start a call. `rules` are the evaluators that objected
    to the current generation.
    """

    began: int
    idle: int
    ids: dict[str, str] = {}
    model: str = ""
    queued: bool = False
    generation: str | None = None
    generating: bool = False
    rules: list[str] = []
    calls: list[_Call] = []
    cancelled: bool = False
    ended: bool = False
    ordinals: EntryKeys = msgspec.field(default_factory=EntryKeys)

    @property
    def inside(self) -> str:
        """The key of the span that new spans and events go in."""
        return self.generation if self.generation and self.generating else ROOT


class Tasks(msgspec.Struct):
    """The saved state of the recently active tasks. `loose` keys the events that have no task."""

    recent: dict[str, _Task] = {}
    loose: EntryKeys = msgspec.field(default_factory=EntryKeys)

    def records(self, entry: Entry) -> Iterator[RunLocation | Record]:
        """Yield the location and the records of one event."""
        if not entry.task:
            yield RunLocation(entry.at, scope=_SCOPE)
            key = self.loose.key(entry.at, f"{entry.event} {as_text(entry.fields.get('msg'))}")
            yield _event(RecordFactory(None), entry, key, ROOT)
            return
        run = derive_run_id("acolyte", entry.task)
        known = self.recent.get(run)
        task = known or _Task(entry.at, entry.at)
        put_recent(self.recent, run, task)
        yield RunLocation(task.began, scope=_SCOPE)
        factory = RecordFactory(run)
        if not known:
            yield factory.start(
                entry.at, ROOT, "agent", entry.task, None, data={"harness": "acolyte"}
            )
        yield from _EventHandler(factory, task, entry).records()


class _EventHandler:
    """Applies one event to its task."""

    def __init__(self, factory: RecordFactory, task: _Task, entry: Entry) -> None:
        self.factory, self.task, self.entry = factory, task, entry
        self.at, self.fields = entry.at, entry.fields
        self.key = task.ordinals.key(entry.at, entry.event)
        self.tool = derive_span_id(as_text(entry.fields.get("tool")))

    def records(self) -> Iterator[Record]:
        """Yield the event's records."""
        task, event = self.task, self.entry.event
        yield from self._update_root()
        if task.queued and (event == "rpc.task.dequeued" or event.startswith("lifecycle.")):
            task.queued = False
            yield self.factory.end(self.at, _QUEUE)
        match event.removeprefix("lifecycle."):
            case "generate.start":
                yield from self._start_generation()
            case "generate.done" | "generate.error" if task.generating:
                yield self._end_generation()
            case "model_usage":
                yield self._model_call()
            case "tool.call":
                yield self._tool_call()
            case "tool.result":
                yield self._tool_result()
            case other:
                call = self._open_call() if "tool" in self.fields else None
                record = _event(
                    self.factory, self.entry, self.key, call.key if call else task.inside
                )
                yield record
                yield from self._side_effects(other, record, call)

    def _update_root(self) -> Iterator[Record]:
        """Move the IDs that every line repeats, and the first model, to the root span."""
        task, new_fields = self.task, {}
        for key in ("request_id", "session_id"):
            if value := as_text(self.fields.get(key)):
                if key not in task.ids:
                    task.ids[key], new_fields[key] = derive_span_id(value), value
                if task.ids[key] == derive_span_id(value):
                    del self.fields[key]
        if model := as_text(self.fields.get("model")):
            if not task.model:
                new_fields["model"] = model
            task.model = model[:100]
        if new_fields:
            yield self.factory.update(self.at, ROOT, data=new_fields)

    def _start_generation(self) -> Iterator[Record]:
        task = self.task
        task.generation, task.generating, task.idle, task.rules = self.key, True, self.at, []
        yield self.factory.start(self.at, self.key, "attempt", "generate", data=self.fields)

    def _end_generation(self) -> Record:
        key, self.task.generating = self.task.inside, False
        failed = self.entry.event.endswith("error")
        error = as_text(self.fields.pop("error", None)) if failed else None
        return self.factory.end(
            self.at,
            key,
            "error" if failed else "ok",
            error=error or None,
            data={"result": self.fields},
        )

    def _model_call(self) -> Record:
        """Return a model call. Only its end is logged, so it starts when the last step ended."""
        task, fields = self.task, self.fields
        names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        data = {"model": task.model, **fields} if task.model else fields
        end = self.factory.end(self.at, self.key, usage=_usage(fields, *names), data=data)
        end.kind, end.name, end.parent = (
            "model",
            task.model or "model",
            self.factory.span_id(task.inside),
        )
        if task.generating:
            end.ms = as_milliseconds((self.at - task.idle) / 1000)
        task.idle = self.at
        return end

    def _tool_call(self) -> Record:
        task, fields = self.task, self.fields
        task.calls = [call for call in task.calls[-100:] if not call.ended]
        task.calls.append(_Call(self.key, self.tool, self.at))
        name = as_text(fields.pop("tool", None)) or "tool"
        data = {key: fields.pop(key) for key in _BOOKKEEPING if key in fields}
        data["input"] = {
            key: parse_if_json(value) if key == "paths" else value for key, value in fields.items()
        }
        return self.factory.start(self.at, self.key, "tool", name, task.inside, data=data)

    def _tool_result(self) -> Record:
        """End a tool call. Calls have no ID, so take the one whose start best fits the duration."""
        task, factory, fields = self.task, self.factory, self.fields
        task.idle = self.at
        ms = as_milliseconds(fields.get("duration_ms"))
        began = task.began if ms is None else self.at - round(ms * 1000)
        same_tool = (call for call in task.calls if call.tool == self.tool)
        call = min(same_tool, key=lambda call: abs(call.began - began), default=None)
        name, data = as_text(fields.pop("tool", None)) or "tool", {"result": fields}
        if call:
            task.calls.remove(call)
            if call.ended:
                return factory.update(self.at, call.key, data=data)
        status: Outcome = "error" if fields.get("is_error") is True else "ok"
        end = factory.end(self.at, call.key if call else self.key, status, ms=ms, data=data)
        if not call:
            end.kind, end.name, end.parent = "tool", name, factory.span_id(task.inside)
        return end

    def _open_call(self) -> _Call | None:
        """Return the oldest open call of this tool, since calls run in the order they were made."""
        return next((call for call in self.task.calls if call.tool == self.tool), None)

    def _side_effects(self, event: str, record: Record, call: _Call | None) -> Iterator[Record]:
        """Yield the records by which an event starts, updates or ends spans."""
        task, factory, at, data = self.task, self.factory, self.at, record.data or {}
        blocked = record.type == "guard.decision" and data.get("action") == "blocked"
        if call and not call.ended and (blocked or event == "tool.error"):
            # Some versions say `is_error=false` in the result that follows an error.
            call.ended, task.idle = True, at
            reason = (
                f"blocked by {as_text(data.get('guard'))}"
                if blocked
                else as_text(data.get("error"))
            )
            yield factory.end(
                at, call.key, "cancelled" if blocked else "error", error=reason or None
            )
        elif record.type == "evaluator.decision" and task.generation:
            rule = as_text(data.get("evaluator"))[:100]
            if rule and data.get("action") != "done" and rule not in task.rules:
                task.rules.append(rule)
            # Of several decisions in one millisecond, the one with the most findings must be last.
            findings = [Finding(rule) for rule in task.rules]
            if findings or data.get("action") == "done":
                yield factory.update(at + len(findings), task.generation, findings=findings)
        elif event == "rpc.task.queued":
            task.queued = True
            yield factory.start(at, _QUEUE, "wait", _QUEUE)
        elif event == "cancelled":
            task.cancelled = True
        elif event == "chat.request.completed":
            # These totals count only if no single call was logged.
            if usage := _usage(data, "input_tokens", "output_tokens", "", ""):
                yield factory.update(at, ROOT, usage=usage)
        elif event == "summary":
            failed = data.get("has_error") is True
            reason = as_text(data.get("last_error_code") or data.get("last_error_category"))
            status: Outcome = "error" if failed else "ok"
            yield from self._finish(
                "cancelled" if task.cancelled else status, reason if failed else ""
            )
        elif event == "task.state_updated" and as_text(data.get("to")) in _STOPS and not task.ended:
            yield from self._finish(_STOPS[data["to"]], as_text(data.get("reason")))

    def _finish(self, status: Outcome, reason: str) -> Iterator[Record]:
        """End the task, and its open spans too if it was cancelled."""
        task = self.task
        if status == "cancelled":
            keys = [call.key for call in task.calls if not call.ended]
            if task.generating:
                keys.append(task.inside)
            if task.queued:
                keys.append(_QUEUE)
            yield from (self.factory.end(self.at, key, status) for key in keys)
        task.ended, task.calls, task.generating, task.queued = True, [], False, False
        yield self.factory.end(self.at, ROOT, status, error=reason or None)


def _event(factory: RecordFactory, entry: Entry, key: str, inside: str) -> Record:
    default_type = f"acolyte.{entry.event}" if entry.event in SPAN_TYPES else entry.event
    event_type, names, implied = _EVENTS.get(entry.event, (default_type, {}, {}))
    data = implied | rename_keys(entry.fields, names)
    if event_type == "validation.result" and type(data.get("has_errors")) is bool:
        data["passed"] = not data["has_errors"]
    return factory.event(entry.at, key, event_type, data, inside)


def _usage(fields: Row, *names: str) -> Usage | None:
    """Return the usage in the named fields. Acolyte's input count includes the cache."""
    input_tokens, output, read, written = (token_count(fields.get(name)) for name in names)
    if input_tokens is None and output is None:
        return None
    cached = (read or 0) + (written or 0)
    return Usage(
        input_tokens - cached if input_tokens and input_tokens >= cached else input_tokens,
        output,
        read,
        written,
    )
