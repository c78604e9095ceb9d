"""Acolyte's events as records. A task is a run, and each generation in it is an attempt."""

from collections.abc import Iterator

import msgspec

from afterlog.formats.acolyte.entries import Entry
from afterlog.formats.base import RunLocation
from afterlog.formats.genai import token_count
from afterlog.formats.genai.messages import parsed
from afterlog.formats.logs import ROOT, Maker, Ordinals, Row, milliseconds, remember, renamed, word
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
"""Our type for each event, the fields that we name otherwise, and those that its name implies."""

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
    """`idle` is when the model was last free to start a call. `rules` fired on the generation."""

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
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)

    @property
    def inside(self) -> str:
        return self.generation if self.generation and self.generating else ROOT


class Tasks(msgspec.Struct):
    """The tasks that were active lately."""

    recent: dict[str, _Task] = {}
    loose: Ordinals = msgspec.field(default_factory=Ordinals)

    def records(self, entry: Entry) -> Iterator[RunLocation | Record]:
        if not entry.task:
            yield RunLocation(entry.at, scope=_SCOPE)
            key = self.loose.key(entry.at, f"{entry.event} {word(entry.fields.get('msg'))}")
            yield _event(Maker(None), entry, key, ROOT)
            return
        run = derive_run_id("acolyte", entry.task)
        known = self.recent.get(run)
        task = known or _Task(entry.at, entry.at)
        remember(self.recent, run, task)
        yield RunLocation(task.began, scope=_SCOPE)
        make = Maker(run)
        if not known:
            yield make.start(entry.at, ROOT, "agent", entry.task, None, data={"harness": "acolyte"})
        yield from _Step(make, task, entry).records()


class _Step:
    """What one event does to its task."""

    def __init__(self, make: Maker, task: _Task, entry: Entry) -> None:
        self.make, self.task, self.entry = make, task, entry
        self.at, self.fields = entry.at, entry.fields
        self.key = task.ordinals.key(entry.at, entry.event)
        self.tool = derive_span_id(word(entry.fields.get("tool")))

    def records(self) -> Iterator[Record]:
        task, event = self.task, self.entry.event
        yield from self._about_task()
        if task.queued and (event == "rpc.task.dequeued" or event.startswith("lifecycle.")):
            task.queued = False
            yield self.make.end(self.at, _QUEUE)
        match event.removeprefix("lifecycle."):
            case "generate.start":
                yield from self._generation()
            case "generate.done" | "generate.error" if task.generating:
                yield self._generated()
            case "model_usage":
                yield self._model_call()
            case "tool.call":
                yield self._tool_call()
            case "tool.result":
                yield self._tool_result()
            case other:
                call = self._open_call() if "tool" in self.fields else None
                record = _event(self.make, self.entry, self.key, call.key if call else task.inside)
                yield record
                yield from self._consequences(other, record, call)

    def _about_task(self) -> Iterator[Record]:
        """Ids that every line repeats are kept once, on the root."""
        task, news = self.task, {}
        for key in ("request_id", "session_id"):
            if value := word(self.fields.get(key)):
                if key not in task.ids:
                    task.ids[key], news[key] = derive_span_id(value), value
                if task.ids[key] == derive_span_id(value):
                    del self.fields[key]
        if model := word(self.fields.get("model")):
            if not task.model:
                news["model"] = model
            task.model = model[:100]
        if news:
            yield self.make.update(self.at, ROOT, data=news)

    def _generation(self) -> Iterator[Record]:
        task = self.task
        task.generation, task.generating, task.idle, task.rules = self.key, True, self.at, []
        yield self.make.start(self.at, self.key, "attempt", "generate", data=self.fields)

    def _generated(self) -> Record:
        key, self.task.generating = self.task.inside, False
        failed = self.entry.event.endswith("error")
        error = word(self.fields.pop("error", None)) if failed else None
        return self.make.end(
            self.at,
            key,
            "error" if failed else "ok",
            error=error or None,
            data={"result": self.fields},
        )

    def _model_call(self) -> Record:
        """Only the end is logged. The call began when the step before it ended."""
        task, fields = self.task, self.fields
        names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        data = {"model": task.model, **fields} if task.model else fields
        end = self.make.end(self.at, self.key, usage=_usage(fields, *names), data=data)
        end.kind, end.name, end.parent = "model", task.model or "model", self.make.id(task.inside)
        if task.generating:
            end.ms = milliseconds((self.at - task.idle) / 1000)
        task.idle = self.at
        return end

    def _tool_call(self) -> Record:
        task, fields = self.task, self.fields
        task.calls = [call for call in task.calls[-100:] if not call.ended]
        task.calls.append(_Call(self.key, self.tool, self.at))
        name = word(fields.pop("tool", None)) or "tool"
        data = {key: fields.pop(key) for key in _BOOKKEEPING if key in fields}
        data["input"] = {
            key: parsed(value) if key == "paths" else value for key, value in fields.items()
        }
        return self.make.start(self.at, self.key, "tool", name, task.inside, data=data)

    def _tool_result(self) -> Record:
        """A call has no id, so the result goes to the one whose start fits its duration best."""
        task, make, fields = self.task, self.make, self.fields
        task.idle = self.at
        ms = milliseconds(fields.get("duration_ms"))
        began = task.began if ms is None else self.at - round(ms * 1000)
        fitting = (call for call in task.calls if call.tool == self.tool)
        call = min(fitting, key=lambda call: abs(call.began - began), default=None)
        name, data = word(fields.pop("tool", None)) or "tool", {"result": fields}
        if call:
            task.calls.remove(call)
            if call.ended:
                return make.update(self.at, call.key, data=data)
        status: Outcome = "error" if fields.get("is_error") is True else "ok"
        end = make.end(self.at, call.key if call else self.key, status, ms=ms, data=data)
        if not call:
            end.kind, end.name, end.parent = "tool", name, make.id(task.inside)
        return end

    def _open_call(self) -> _Call | None:
        """Calls run in the order in which the model made them."""
        return next((call for call in self.task.calls if call.tool == self.tool), None)

    def _consequences(self, event: str, record: Record, call: _Call | None) -> Iterator[Record]:
        task, make, at, data = self.task, self.make, self.at, record.data or {}
        blocked = record.type == "guard.decision" and data.get("action") == "blocked"
        if call and not call.ended and (blocked or event == "tool.error"):
            # Some versions say `is_error=false` in the result that follows an error.
            call.ended, task.idle = True, at
            reason = f"blocked by {word(data.get('guard'))}" if blocked else word(data.get("error"))
            yield make.end(at, call.key, "cancelled" if blocked else "error", error=reason or None)
        elif record.type == "evaluator.decision" and task.generation:
            rule = word(data.get("evaluator"))[:100]
            if rule and data.get("action") != "done" and rule not in task.rules:
                task.rules.append(rule)
            # Of several decisions in one millisecond, the one with the most findings must be last.
            findings = [Finding(rule) for rule in task.rules]
            if findings or data.get("action") == "done":
                yield make.update(at + len(findings), task.generation, findings=findings)
        elif event == "rpc.task.queued":
            task.queued = True
            yield make.start(at, _QUEUE, "wait", _QUEUE)
        elif event == "cancelled":
            task.cancelled = True
        elif event == "chat.request.completed":
            # These totals count only if no single call was logged.
            if usage := _usage(data, "input_tokens", "output_tokens", "", ""):
                yield make.update(at, ROOT, usage=usage)
        elif event == "summary":
            failed = data.get("has_error") is True
            reason = word(data.get("last_error_code") or data.get("last_error_category"))
            yield from self._finish(
                "cancelled" if task.cancelled else "error" if failed else "ok",
                reason if failed else "",
            )
        elif event == "task.state_updated" and word(data.get("to")) in _STOPS and not task.ended:
            yield from self._finish(_STOPS[data["to"]], word(data.get("reason")))

    def _finish(self, status: Outcome, reason: str) -> Iterator[Record]:
        task = self.task
        if status == "cancelled":
            keys = [call.key for call in task.calls if not call.ended]
            keys += [task.inside] * task.generating + [_QUEUE] * task.queued
            yield from (self.make.end(self.at, key, status) for key in keys)
        task.ended, task.calls, task.generating, task.queued = True, [], False, False
        yield self.make.end(self.at, ROOT, status, error=reason or None)


def _event(make: Maker, entry: Entry, key: str, inside: str) -> Record:
    own = f"acolyte.{entry.event}" if entry.event in SPAN_TYPES else entry.event
    ours, names, implied = _EVENTS.get(entry.event, (own, {}, {}))
    data = implied | renamed(entry.fields, names)
    if ours == "validation.result" and type(data.get("has_errors")) is bool:
        data["passed"] = not data["has_errors"]
    return make.event(entry.at, key, ours, data, inside)


def _usage(fields: Row, *names: str) -> Usage | None:
    """Acolyte's input count includes the cache."""
    given, output, read, written = (token_count(fields.get(name)) for name in names)
    if given is None and output is None:
        return None
    cached = (read or 0) + (written or 0)
    return Usage(given - cached if given and given >= cached else given, output, read, written)
