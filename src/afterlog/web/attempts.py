"""The viewer's Attempts tab: a run's series of attempts, and two attempts side by side."""

from collections.abc import Callable, Iterator
from itertools import islice, pairwise, permutations
from typing import Any
from urllib.parse import urlencode

from afterlog.analysis.attempts import Attempt, Series
from afterlog.analysis.diff_attempts import diff_attempts
from afterlog.model.errors import NotFoundError
from afterlog.model.ids import short_id
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.series import series_around, series_inside
from afterlog.operations.store import Store
from afterlog.web.detail_pane import shown_artifact
from afterlog.web.parameters import Number, RunId, SpanId

_ALL_PAIRS_UP_TO = 6
_MAX_IMAGES = 12


def attempt_series(store: Store, run: RunId) -> dict[str, Any]:
    """A run's series of attempts, as the viewer lists them. This changes with the viewer."""
    trace = store.call(cached_trace, run)
    return _listing(store.call(series_around, trace), trace)


def attempt_pair(
    store: Store, run: RunId, *, series: SpanId, a: Number, b: Number
) -> dict[str, Any]:
    """Two attempts as the viewer shows them side by side. This changes with the viewer."""
    trace = store.call(cached_trace, run)

    def locate(attempt: Attempt) -> tuple[Trace, Span]:
        if _is_in(trace, attempt):
            return trace, trace.by_id[attempt.span]
        other = store.call(cached_trace, attempt.run)
        return other, other.span(_id_in_own_run(attempt))

    for candidate in store.call(series_around, trace):
        if _series_id(candidate, trace) == series and max(a, b) <= len(candidate.attempts):
            return _pair(store, candidate, a, b, locate)
    raise NotFoundError(f"Run {short_id(trace.run.id)} has no such attempts {a} and {b}.")


def saved_attempts(store: Store, trace: Trace) -> Iterator[tuple[str, Any]]:
    """Yield the tab's responses for an exported file, which holds nothing of other runs.

    It has every pair of a short series. Of a long one, neighbours, and the first with the last.
    """
    path, listed = f"traces/{trace.run.id}/series", series_inside(trace)
    yield path, _listing(listed, trace)
    for series in listed:
        numbers = range(1, len(series.attempts) + 1)
        is_short = len(numbers) <= _ALL_PAIRS_UP_TO
        for a, b in (
            permutations(numbers, 2) if is_short else [*pairwise(numbers), (1, numbers[-1])]
        ):
            query = urlencode({"series": _series_id(series, trace), "a": a, "b": b})
            pair = _pair(store, series, a, b, lambda attempt: (trace, trace.by_id[attempt.span]))
            yield f"{path}/pair?{query}", pair


def _listing(listed: list[Series], trace: Trace) -> dict[str, Any]:
    return {
        "series": [
            series.as_json()
            | {
                "id": _series_id(series, trace),
                "attempts": [_row(attempt, trace) for attempt in series.attempts_json],
            }
            for series in listed
        ]
    }


def _row(attempt: Attempt, trace: Trace) -> dict[str, Any]:
    """`rules` has each rule with what became of it. `is_here` says that it is in this run."""
    is_here = _is_in(trace, attempt)
    return attempt.as_json() | {
        "span": attempt.span if is_here else _id_in_own_run(attempt),
        "is_here": is_here,
        "error": trace.by_id[attempt.span].error if is_here else None,
        "rules": [(state, rule) for state, rules in attempt.rule_states.items() for rule in rules],
    }


def _pair(
    store: Store, series: Series, a: int, b: int, locate: Callable[[Attempt], tuple[Trace, Span]]
) -> dict[str, Any]:
    left, right = locate(series.attempts[a - 1]), locate(series.attempts[b - 1])
    earlier = series.attempts[: a - 1], series.attempts[: b - 1]
    diff = diff_attempts(left, right, store.resolve, earlier)
    states = {"fixed": diff.fixed, "still": diff.still, "new": diff.new}
    states |= {"came back": diff.returned, "not checked": diff.unchecked}
    return {
        "sides": [diff.a, diff.b],
        "images": [list(islice(_images(store, *side), _MAX_IMAGES)) for side in (left, right)],
        "rules": [(rule, state) for state, rules in states.items() for rule in rules or ()],
        "texts": diff.texts,
    }


def _images(store: Store, trace: Trace, attempt: Span) -> Iterator[dict[str, Any]]:
    """Yield the images among the artifacts of an attempt and of the spans inside it."""
    for span in trace.subtree(attempt):
        for artifact in span.artifacts:
            shown = shown_artifact(artifact, store)
            if isinstance(shown["value"], dict) and shown["value"].get("image"):
                yield shown


def _series_id(series: Series, trace: Trace) -> str:
    """Return the id of the series' first span in this run."""
    return next((a.span for a in series.attempts if _is_in(trace, a)), trace.root.id)


def _is_in(trace: Trace, attempt: Attempt) -> bool:
    return attempt.span in trace.by_id and trace.by_id[attempt.span].run == attempt.run


def _id_in_own_run(attempt: Attempt) -> str:
    """Return a span's id without the prefix that it may have got inside a session."""
    return attempt.span.removeprefix(f"{attempt.run}:")
