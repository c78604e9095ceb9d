"""Compares two attempts: what each was told, what it answered, and what was found."""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterlog.analysis.alignment import align
from afterlog.analysis.media import decode_image
from afterlog.analysis.roles import Resolve
from afterlog.analysis.timing import is_retry
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import short_id
from afterlog.model.records import Finding
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref, text_of


class Attempt(Struct):
    """One side of the comparison. `findings` is None if the attempt was never checked."""

    run: str
    span: str
    name: str
    number: int | None
    status: str
    error: str | None
    duration_ms: float | None
    findings: list[Finding] | None


class DiffLine(Struct, gc=False):
    """A line, with its number on each side that has it."""

    op: Literal[" ", "-", "+"]
    text: str
    a: int | None
    b: int | None


class TextDiff(Struct):
    """A diff of `brief`, `answer` or an artifact, by `name`. `lines` holds all of both texts."""

    name: str
    state: Literal["same", "changed", "added", "missing"]
    lines: list[DiffLine]


class AttemptDiff(Struct):
    """Two attempts compared. `fixed`, `still` and `new` rules are None unless both were checked."""

    a: Attempt
    b: Attempt
    texts: list[TextDiff]
    fixed: list[str] | None = None
    still: list[str] | None = None
    new: list[str] | None = None


def find_attempts(trace: Trace, numbers: set[int], series: str | None) -> dict[int, Span]:
    """Find the one series of a run that has attempts with these numbers.

    Args:
        trace: The run.
        numbers: The attempts' numbers, from 1.
        series: The series' name, or a prefix of the id of one of its attempts.

    Returns:
        All the attempts of that series, by number.

    Raises:
        UsageError: Several series match.
        NotFoundError: None does.
    """
    by_series: dict[str | None, dict[int, Span]] = {}
    for span in trace.spans:
        if span.attempt:
            by_series.setdefault(span.series, {})[span.attempt] = span
    all_series = list(by_series.values())
    candidates = _select_series(all_series, series) if series else all_series
    matches = [attempts for attempts in candidates if numbers <= attempts.keys()]
    # A model or tool call's own retries are rarely what is meant.
    matches = [
        attempts for attempts in matches if not is_retry(attempts[1], trace.parent(attempts[1]))
    ] or matches
    if len(matches) == 1:
        return matches[0]
    run, wanted = short_id(trace.run.id), " and ".join(map(str, sorted(numbers)))
    if matches:
        raise UsageError(
            f"Run {run} has {len(matches)} series with attempts {wanted}: {_list_series(matches)}. "
            "Choose one with --series, by its name or id."
        )
    if not all_series:
        raise NotFoundError(f"Run {run} has no attempts. See: afterlog show {run}")
    which = f" {series!r}" if series else ""
    raise NotFoundError(
        f"Run {run} has no series{which} with attempts {wanted}. "
        f"It has: {_list_series(all_series)}."
    )


def _select_series(series: list[dict[int, Span]], name_or_id: str) -> list[dict[int, Span]]:
    prefix = name_or_id.strip().lower()
    return [attempts for attempts in series if attempts[1].name == name_or_id] or [
        attempts
        for attempts in series
        if any(span.id.startswith(prefix) for span in attempts.values())
    ]


def diff_attempts(a: tuple[Trace, Span], b: tuple[Trace, Span], resolve: Resolve) -> AttemptDiff:
    """Compare two attempts, each given with its run. `resolve` loads their stored content."""
    before, after = _texts(*a, resolve), _texts(*b, resolve)
    texts = [diff_texts(key[1], before.get(key), after.get(key)) for key in sorted(before | after)]
    diff = AttemptDiff(_summarize(*a), _summarize(*b), texts)
    if diff.a.findings is not None and diff.b.findings is not None:
        old, new = (
            {finding.rule for finding in side} for side in (diff.a.findings, diff.b.findings)
        )
        diff.fixed, diff.still, diff.new = sorted(old - new), sorted(old & new), sorted(new - old)
    return diff


def diff_texts(name: str, a: str | None, b: str | None) -> TextDiff:
    """Compare two texts line by line. None stands for a text that one side lacks."""
    old, new = (a or "").splitlines(), (b or "").splitlines()
    lines = []
    for i, j in align([(old, new)]):
        if i is not None and j is not None:
            lines.append(DiffLine(" ", old[i], i + 1, j + 1))
        elif i is not None:
            lines.append(DiffLine("-", old[i], i + 1, None))
        elif j is not None:
            lines.append(DiffLine("+", new[j], None, j + 1))
    if a is None or b is None:
        return TextDiff(name, "added" if a is None else "missing", lines)
    return TextDiff(name, "same" if a == b else "changed", lines)


def _list_series(series: list[dict[int, Span]]) -> str:
    names = [f"{spans[1].name} (id {spans[1].id}, 1 to {len(spans)})" for spans in series[:5]]
    return ", ".join(names) + (", …" if len(series) > 5 else "")


def _summarize(trace: Trace, span: Span) -> Attempt:
    """Summarize an attempt. If it has no findings of its own, use those of its steps."""
    findings = span.findings
    if findings is None:
        inner = [step.findings for step in trace.subtree(span) if step.findings is not None]
        findings = (
            [finding for step_findings in inner for finding in step_findings] if inner else None
        )
    outcome = (span.status, span.error, span.duration_ms, findings)
    return Attempt(span.run, span.id, span.name, span.attempt, *outcome)


def _texts(trace: Trace, attempt: Span, resolve: Resolve) -> dict[tuple[int, str], str]:
    """Return the brief, the artifacts and the answer, by (rank, name), to sort in that order."""
    spans = list(trace.subtree(attempt))
    calls = [span for span in spans if span.kind == "model"]
    briefs = [span.data.get(key) for span in (attempt, *calls) for key in ("input", "prompt")]
    answers = [span.data.get("output") for span in (attempt, *reversed(calls))]
    values = {
        (_artifact_rank(artifact.name), artifact.name): artifact.value
        for span in spans
        for artifact in span.artifacts
    }
    texts = {key: _to_text(resolve(value)) for key, value in values.items()}
    for key, candidates in (((0, "brief"), briefs), ((3, "answer"), answers)):
        if recorded := [value for value in candidates if value is not None]:
            texts[key] = _to_text(resolve(recorded[0]))
    return texts


def _artifact_rank(name: str) -> int:
    return 1 if name.lower().startswith(("brief", "prompt")) else 2


def _to_text(value: Any) -> str:
    """Format a value as lines: messages as a transcript, JSON indented, bytes as a hash."""
    if isinstance(value, str | bytes):
        return str(_hash_binary(value))
    if is_ref(value):
        return f"{text_of(value)}\n[the rest is not in the store; sha256 {value['sha256']}]"
    if (
        isinstance(value, list)
        and value
        and all(type(item) is dict and "role" in item for item in value)
    ):
        return "\n".join(map(_format_message, value))
    return msgspec.json.format(msgspec.json.encode(_hash_binary(value), order="sorted")).decode()


def _hash_binary(value: Any) -> Any:
    """Return the value with any bytes or base64 image in it replaced by its size and hash."""
    if isinstance(value, dict):
        return {key: _hash_binary(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_hash_binary(item) for item in value]
    content = decode_image(value) if isinstance(value, str) else value
    if not isinstance(content, bytes):
        return value
    return f"[{len(content):,} bytes, sha256 {hashlib.sha256(content).hexdigest()}]"


def _format_message(message: dict[str, Any]) -> str:
    rest = {key: value for key, value in message.items() if key not in ("role", "content")}
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    bodies = [
        part["text"]
        if type(part) is dict and part.get("type") == "text" and "text" in part
        else part
        for part in parts
    ]
    return "\n".join(
        [f"[{message['role']}]", *(_to_text(body) for body in (*bodies, rest) if body)]
    )
