"""Two attempts side by side: what each was told, what it answered, and what was found."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterlog.analysis.diff_align import align
from afterlog.analysis.media import image_in
from afterlog.analysis.roles import Resolve
from afterlog.analysis.timing import is_retry
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.records import Finding
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref, text_of


class Attempt(Struct):
    """`findings` is None if the attempt was never checked."""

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
    """`lines` holds all of both texts. `name` is `brief`, `answer` or an artifact's."""

    name: str
    state: Literal["same", "changed", "added", "missing"]
    lines: list[DiffLine]


class AttemptDiff(Struct):
    """The rules that were `fixed`, `still` fire or are `new`: None unless both were checked."""

    a: Attempt
    b: Attempt
    texts: list[TextDiff]
    fixed: list[str] | None = None
    still: list[str] | None = None
    new: list[str] | None = None


def find_attempts(trace: Trace, numbers: set[int], series: str | None) -> dict[int, Span]:
    """The one series with these numbers. `series` is its name, or the start of an attempt's id."""
    every: dict[str | None, dict[int, Span]] = {}
    for span in trace.spans:
        if span.attempt:
            every.setdefault(span.series, {})[span.attempt] = span
    found = list(every.values())
    if series:
        named = [one for one in found if one[1].name == series]
        prefix = series.strip().lower()
        found = named or [o for o in found if any(s.id.startswith(prefix) for s in o.values())]
    found = [one for one in found if numbers <= one.keys()]
    # A model or tool call's own retries are rarely what is meant.
    drafts = [one for one in found if not is_retry(one[1], trace.parent(one[1]))]
    if len(found := drafts or found) == 1:
        return found[0]
    run, wanted = trace.run.id[:8], " and ".join(map(str, sorted(numbers)))
    if found:
        raise UsageError(
            f"Run {run} has {len(found)} series with attempts {wanted}: {_listing(found)}. "
            "Choose one with --series, by its name or id."
        )
    if not every:
        raise NotFoundError(f"Run {run} has no attempts. See: afterlog show {run}")
    which = f" {series!r}" if series else ""
    raise NotFoundError(
        f"Run {run} has no series{which} with attempts {wanted}. "
        f"It has: {_listing(list(every.values()))}."
    )


def diff_attempts(a: tuple[Trace, Span], b: tuple[Trace, Span], resolve: Resolve) -> AttemptDiff:
    before, after = _texts(*a, resolve), _texts(*b, resolve)
    texts = [diff_texts(key[1], before.get(key), after.get(key)) for key in sorted(before | after)]
    diff = AttemptDiff(_attempt(*a), _attempt(*b), texts)
    if diff.a.findings is not None and diff.b.findings is not None:
        old, new = ({one.rule for one in side} for side in (diff.a.findings, diff.b.findings))
        diff.fixed, diff.still, diff.new = sorted(old - new), sorted(old & new), sorted(new - old)
    return diff


def diff_texts(name: str, a: str | None, b: str | None) -> TextDiff:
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


def _listing(series: list[dict[int, Span]]) -> str:
    some = [f"{one[1].name} (id {one[1].id}, 1 to {len(one)})" for one in series[:5]]
    return ", ".join(some) + (", …" if len(series) > 5 else "")


def _attempt(trace: Trace, span: Span) -> Attempt:
    """An attempt with no findings of its own has those of the steps in it."""
    findings = span.findings
    if findings is None:
        inner = [step.findings for step in trace.subtree(span) if step.findings is not None]
        findings = [one for some in inner for one in some] if inner else None
    outcome = (span.status, span.error, span.duration_ms, findings)
    return Attempt(span.run, span.id, span.name, span.attempt, *outcome)


def _texts(trace: Trace, attempt: Span, resolve: Resolve) -> dict[tuple[int, str], str]:
    """The brief, the artifacts and the answer, under keys that sort in that order."""
    spans = list(trace.subtree(attempt))
    calls = [span for span in spans if span.kind == "model"]
    briefs = [span.data.get(key) for span in (attempt, *calls) for key in ("input", "prompt")]
    answers = [span.data.get("output") for span in (attempt, *reversed(calls))]
    values = {
        (1 if one.name.lower().startswith(("brief", "prompt")) else 2, one.name): one.value
        for span in spans
        for one in span.artifacts
    }
    texts = {key: _readable(resolve(value)) for key, value in values.items()}
    for key, candidates in (((0, "brief"), briefs), ((3, "answer"), answers)):
        if (value := next((one for one in candidates if one is not None), None)) is not None:
            texts[key] = _readable(resolve(value))
    return texts


def _readable(value: Any) -> str:
    """A value as lines: messages as a transcript, other JSON indented, and bytes by their hash."""
    if isinstance(value, str | bytes):
        return str(_hashed(value))
    if is_ref(value):
        return f"{text_of(value)}\n[the rest is not in the store; sha256 {value['sha256']}]"
    if isinstance(value, list) and value and all(type(v) is dict and "role" in v for v in value):
        return "\n".join(map(_message, value))
    return msgspec.json.format(msgspec.json.encode(_hashed(value), order="sorted")).decode()


def _hashed(value: Any) -> Any:
    """The value, with a hash in place of any bytes or picture in it."""
    if isinstance(value, dict):
        return {key: _hashed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_hashed(item) for item in value]
    content = image_in(value) if isinstance(value, str) else value
    if not isinstance(content, bytes):
        return value
    import hashlib

    return f"[{len(content):,} bytes, sha256 {hashlib.sha256(content).hexdigest()}]"


def _message(message: dict[str, Any]) -> str:
    rest = {key: value for key, value in message.items() if key not in ("role", "content")}
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    bodies = [
        p["text"] if type(p) is dict and p.get("type") == "text" and "text" in p else p
        for p in parts
    ]
    return "\n".join([f"[{message['role']}]", *(_readable(b) for b in (*bodies, rest) if b)])
