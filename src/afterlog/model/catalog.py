"""The event catalog: each known type, its fields, and how it is displayed."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from afterlog.model.values import one_line

FieldType = Literal["text", "word", "integer", "number", "boolean", "list", "object"]
"""A `word` is a short label, not content: it is stored even when content is switched off."""

NOTES = frozenset({"annotation", "agent.decision", "labels", "score"})
"""Event types that comment on a run. Adding one later does not extend the run's duration."""

COMMIT = "git.commit"
PULL_REQUEST = "git.pull_request"

_FIELD = re.compile(r"\{([\w.-]+)\}")
_OPTIONAL_PART_OR_FIELD = re.compile(r"\[([^\[\]]*)\]|\{[\w.-]+\}")


class EventType(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of the catalog.

    Attributes:
        display: A template. `{field}` is a value, and a part in `[ ]` shows only if all its fields
            are set.
        about: What the event means.
        fields: The type of each field.
    """

    display: str
    about: str = ""
    fields: dict[str, FieldType] = {}


def _entry(about: str, display: str, /, **fields: FieldType) -> EventType:
    return EventType(display, about, {key.rstrip("_"): kind for key, kind in fields.items()})


# fmt: off
CATALOG: Mapping[str, EventType] = {
    "span.start": _entry("A span began", ""),
    "span.update": _entry("A span gained data, usage, findings or an artifact", ""),
    "span.end": _entry("A span ended", ""),
    "lifecycle.phase": _entry(
        "The harness entered a phase: resolve, prepare, generate, evaluate or finalize",
        "{phase}[ {state}][ with {model}]", phase="word", state="word", model="word"),
    "task.state": _entry(
        "A task changed state",
        "[{from} ][→ {to}][ ({reason})]", from_="word", to="word", reason="text"),
    "task.queued": _entry(
        "A task is waiting for its turn",
        "[position {position}][ in {queue}][ behind {behind}]",
        position="integer", queue="word", behind="word"),
    "guard.decision": _entry(
        "A guard allowed, flagged or blocked an action",
        "{guard}[ {action}][ {tool}][: {detail}]",
        guard="word", action="word", tool="word", detail="text"),
    "evaluator.decision": _entry(
        "An evaluator accepted the work, asked for it again, or was skipped",
        "{evaluator}[ → {action}][: {reason}]", evaluator="word", action="word", reason="text"),
    "mode.changed": _entry(
        "The agent changed mode",
        "[{from} ][→ {to}][ ({trigger})]", from_="word", to="word", trigger="word"),
    "signal.accepted": _entry(
        "The harness accepted a signal from the model, such as done or blocked",
        "{signal}[ in {mode} mode]", signal="word", mode="word"),
    "route.selected": _entry(
        "The harness chose what to do next",
        "{route}[ with {model}][: {reason}]", route="word", model="word", reason="text"),
    "command.applied": _entry(
        "A command changed the harness's state; the surface is cli or mcp",
        "{command}[ {args}][ via {surface}]", command="word", args="object", surface="word"),
    "generation.requested": _entry(
        "The harness asked a model for a piece of work",
        "{target}[ from {model}][, attempt {attempt}]",
        target="word", model="word", attempt="integer"),
    "validation.result": _entry(
        "A validator finished",
        "{validator}[ passed={passed}][, {count} found][ {codes}][ blocking={blocking}]",
        validator="word", passed="boolean", count="integer", codes="list", blocking="boolean"),
    "gate.approved": _entry(
        "A gate let the work through",
        "{gate}[ for {task}][ by {by}]", gate="word", task="word", by="word"),
    "retry": _entry(
        "The work is being tried again",
        "[round {round}][ of {limit}][: {reason}]",
        round="integer", limit="integer", reason="text"),
    "blocked": _entry(
        "The work cannot go on", "{reason}[ ({code})]", reason="text", code="word"),
    "human.decision": _entry(
        "A person decided something",
        "{decision}[ {subject}][: {note}]", decision="word", subject="text", note="text"),
    "snapshot": _entry(
        "The state at close", "{snapshot}[ {outcome}]", snapshot="word", outcome="word"),
    "compaction": _entry(
        "The conversation was summarised to fit the context window",
        "{trigger}[ from {tokens_before}][ to {tokens_after} tokens]",
        trigger="word", tokens_before="integer", tokens_after="integer"),
    COMMIT: _entry(
        "The agent made a commit",
        "{id}[ on {branch}][: {subject}]", id="word", branch="word", subject="text"),
    PULL_REQUEST: _entry(
        "The agent opened a pull request, or its session was linked to one",
        "[{repository}][#{number} ]{url}", url="text", number="integer", repository="word"),
    "annotation": _entry(
        "A note by a person or an agent; a claim is the agent's own account",
        "{note}[ (by {by})]", note="text", by="word", claim="boolean"),
    "agent.decision": _entry(
        "What an agent says that it decided, and why",
        "{decision}[: {reason}][ (by {by})]",
        decision="text", reason="text", by="word", claim="boolean"),
    "labels": _entry(
        "The run was given labels", "{run_labels}", run_labels="object"),
    "score": _entry(
        "A number that says how well the run did; the latest of a name counts",
        "{name}[ = {value}][: {comment}][ (by {by})]",
        name="word", value="number", comment="text", by="word"),
    "run.summary": _entry(
        "The harness's own totals for a run",
        "{outcome}[, {model_calls} model calls][, {tool_calls} tool calls]",
        outcome="word", model_calls="integer", tool_calls="integer"),
    "log": _entry(
        "A log message",
        "[{level} ][{logger}: ]{message}", level="word", logger="word", message="text"),
    "exception": EventType(
        "{exception.type}[: {exception.message}]", "An exception that another tracer saw",
        {"exception.type": "word", "exception.message": "text"}),
    "image.read": _entry("The agent looked at a picture", "{image}", image="text"),
    "artifact.written": _entry(
        "A harness wrote a file that it did not hand over",
        "{artifact_path}[ by {produced_by}]", artifact_path="text", produced_by="word"),
    "trace.dropped": _entry(
        "Records were lost because writes failed",
        "{count} lost[: {reason}]", count="integer", reason="word"),
    "trace.rewritten": _entry(
        "A command replaced the file pair, to remove or mask some records",
        "by {by}[ {deleted}][, {records} records]", by="word", deleted="word", records="integer"),
    "trace.seal": _entry("A seal over the file pair so far", "{digest}", digest="word"),
}
# fmt: on


def describe(type: str, data: Mapping[str, Any], catalog: Mapping[str, EventType] = CATALOG) -> str:
    """Format an event's data on one line: the catalog's display, then the rest as key=value."""
    values = {key: value for key, value in data.items() if value is not None}
    shown: set[str] = set()

    def fill(match: re.Match[str]) -> str:
        template = match[0] if match[1] is None else match[1]
        keys = _FIELD.findall(template)
        if not all(key in values for key in keys):
            return ""
        shown.update(keys)
        return _FIELD.sub(lambda field: one_line(values[field[1]]), template)

    entry = catalog.get(type)
    head = _OPTIONAL_PART_OR_FIELD.sub(fill, entry.display).strip(" ,:") if entry else ""
    others = (f"{key}={one_line(value, 80)}" for key, value in values.items() if key not in shown)
    return " ".join(filter(None, (head, *others)))
