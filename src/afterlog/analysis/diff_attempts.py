"""Compares two attempts: what each was told, what it answered, and what was found."""

from collections import Counter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterlog.analysis import attempts
from afterlog.analysis.chance import text_without_chance, without_chance
from afterlog.analysis.media import hash_binary
from afterlog.analysis.roles import Resolve
from afterlog.analysis.text_diff import DiffLine, changed_lines
from afterlog.analysis.timing import is_retry
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import short_id
from afterlog.model.records import Artifact, Finding
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref, text_of

_SETTINGS = ("model", "parameters", "tools")
"""Fields of an attempt's first model call, which are shown only if they differ."""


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


class TextDiff(Struct):
    """A diff of `brief`, `answer` or an artifact, by `name`. `lines` holds all of both texts."""

    name: str
    state: Literal["same", "changed", "added", "missing"]
    lines: list[DiffLine]


class AttemptDiff(Struct):
    """Two attempts compared. The lists of rules are None unless both attempts were checked.

    A rule was `fixed`, or `still` fires, or fires in `b` and not in `a`: then it is `new`, or has
    `returned` if it fired earlier in the series. It is `unchecked` if `b` died before its check.
    """

    a: Attempt
    b: Attempt
    texts: list[TextDiff]
    fixed: list[str] | None = None
    still: list[str] | None = None
    new: list[str] | None = None
    returned: list[str] | None = None
    unchecked: list[str] | None = None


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


def diff_attempts(
    a: tuple[Trace, Span],
    b: tuple[Trace, Span],
    resolve: Resolve,
    earlier: tuple[list[attempts.Attempt], list[attempts.Attempt]] | None = None,
) -> AttemptDiff:
    """Compare two attempts, each given with its run. `resolve` loads their stored content.

    `earlier` has the attempts that came before each. It must be given for a series of commands.
    """
    old, new = _texts(*a, resolve), _texts(*b, resolve)
    texts = [diff_texts(key[1], old.get(key), new.get(key)) for key in sorted(old | new)]
    texts = [text for text in texts if text.state != "same" or text.name not in _SETTINGS]
    earlier_a, earlier_b = earlier or (_earlier_attempts(*a), _earlier_attempts(*b))
    before, after = (attempts.attempts_in(trace, span)[span.id] for trace, span in (a, b))
    sides = (
        _summarize(a[1], before, len(earlier_a) + 1),
        _summarize(b[1], after, len(earlier_b) + 1),
    )
    diff = AttemptDiff(*sides, texts)
    if before.findings is not None and after.findings is not None:
        attempts.group_into_series([*earlier_a, before])  # to learn what `before` left unchecked
        earlier_rules = {rule for attempt in earlier_b for rule in attempt.rules}
        attempts.compare_findings(before, after, earlier_rules)
        diff.fixed, diff.still = sorted(after.fixed), sorted(after.still)
        diff.returned, diff.unchecked = sorted(after.returned), sorted(after.unchecked)
        diff.new = sorted(set(after.rules).difference(after.still, after.returned))
    return diff


def diff_texts(name: str, a: str | None, b: str | None) -> TextDiff:
    """Compare two texts, apart from chance ids and times. None is a text that one side lacks."""
    lines = changed_lines(a or "", b or "", text_without_chance)
    if a is None or b is None:
        return TextDiff(name, "added" if a is None else "missing", lines)
    is_same = text_without_chance(a) == text_without_chance(b)
    return TextDiff(name, "same" if is_same else "changed", lines)


def _list_series(series: list[dict[int, Span]]) -> str:
    names = [f"{spans[1].name} (id {spans[1].id}, 1 to {len(spans)})" for spans in series[:5]]
    return ", ".join(names) + (", …" if len(series) > 5 else "")


def _earlier_attempts(trace: Trace, span: Span) -> list[attempts.Attempt]:
    """Return the attempts before a span in its series, as `report` sees them."""
    spans = [other for other in trace.spans if other.series == span.series]
    spans.sort(key=lambda other: other.attempt or 0)
    by_span = attempts.attempts_in(trace)
    return [by_span[other.id] for other in spans[: (span.attempt or 1) - 1]]


def _summarize(span: Span, attempt: attempts.Attempt, number: int) -> Attempt:
    outcome = (span.status, span.error, span.duration_ms, attempt.findings)
    return Attempt(span.run, span.id, span.name, number, *outcome)


def _texts(trace: Trace, attempt: Span, resolve: Resolve) -> dict[tuple[int, str], str]:
    """Return the brief, the artifacts and the answer, by (rank, name), to sort in that order."""
    spans = list(trace.subtree(attempt))
    calls = [span for span in spans if span.kind == "model"]
    candidates = {
        (0, "command"): [attempt.data.get("command")] if attempt.kind == "command" else [],
        (0, "brief"): [s.data.get(key) for s in (attempt, *calls) for key in ("input", "prompt")],
        **{(1, name): [call.data.get(name) for call in calls] for name in _SETTINGS},
        (4, "answer"): [span.data.get("output") for span in (attempt, *reversed(calls))],
    }
    artifacts = [artifact for span in spans for artifact in span.artifacts]
    values = {(_artifact_rank(name), name): value for name, value in _by_name(artifacts).items()}
    for key, options in candidates.items():
        if recorded := [value for value in options if value is not None]:
            values[key] = recorded[0]
    return {key: _to_text(resolve(value)) for key, value in values.items()}


def _by_name(artifacts: list[Artifact]) -> dict[str, Any]:
    """Return the artifacts' values by name. The second of a name is `NAME (2)`, and so on."""
    counts: Counter[str] = Counter()
    values = {}
    for artifact in artifacts:
        counts[artifact.name] += 1
        number = counts[artifact.name]
        values[f"{artifact.name} ({number})" if number > 1 else artifact.name] = artifact.value
    return values


def _artifact_rank(name: str) -> int:
    return 2 if name.lower().startswith(("brief", "prompt")) else 3


def _to_text(value: Any) -> str:
    """Format a value as lines: messages as a transcript, JSON indented, bytes as a hash."""
    if isinstance(value, str | bytes):
        return str(hash_binary(value))
    if is_ref(value):
        return f"{text_of(value)}\n[the rest is not in the store; sha256 {value['sha256']}]"
    if (
        isinstance(value, list)
        and value
        and all(type(item) is dict and "role" in item for item in value)
    ):
        return "\n".join(map(_format_message, value))
    return msgspec.json.format(msgspec.json.encode(hash_binary(value), order="sorted")).decode()


def _format_message(message: dict[str, Any]) -> str:
    fields = without_chance(message)
    rest = {key: value for key, value in fields.items() if key not in ("role", "content")}
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    bodies = map(_part_body, parts)
    return "\n".join(
        [f"[{message['role']}]", *(_to_text(body) for body in (*bodies, rest) if body)]
    )


def _part_body(part: Any) -> Any:
    """Return the text of a message's part or, if it is a call or a result, what it means."""
    if type(part) is not dict:
        return part
    return part["text"] if part.get("type") == "text" and "text" in part else without_chance(part)
