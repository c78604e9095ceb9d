"""The changed words of one step of two runs, in full, for the viewer's Compare page."""

from typing import ClassVar

from msgspec import Struct

from afterlog.analysis.diff import whole_differences
from afterlog.analysis.differences import Difference
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.store import Store
from afterlog.storage.shared_lists import SharingResolver
from afterlog.web.parameters import RunId, SpanId

_MAX_PER_PART = 200


class StepWords(Struct):
    """The first 200 values that differ in each part of the step."""

    is_formatted: ClassVar[bool] = True

    differences: list[Difference]


def step_words(
    store: Store, run: RunId, span: SpanId, *, other_run: RunId, other_span: SpanId
) -> StepWords:
    """What `diff` gives a part of: a step's changed values, whole. This changes with the viewer."""
    a, b = store.call(cached_trace, run), store.call(cached_trace, other_run)
    sides = (a, a.span(span)), (b, b.span(other_span))
    resolve = SharingResolver(store.index.content).resolve
    return StepWords(whole_differences(*sides, resolve, _MAX_PER_PART))
