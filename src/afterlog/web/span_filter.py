"""Finding the rows of a run's timeline whose recorded values hold some text."""

from typing import ClassVar

from msgspec import Struct

from afterlog.analysis.calls import second_reports
from afterlog.analysis.matches import Excerpt
from afterlog.model.phrase import Phrase
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.reading.search import phrase_matcher
from afterlog.operations.store import Store
from afterlog.web.parameters import RunId, Text

_BEFORE, _AFTER = 16, 60


class Matches(Struct):
    """Each row's id, with the text before its first match, the match, and the text after."""

    is_formatted: ClassVar[bool] = True

    rows: list[list[str]]


def matching_rows(store: Store, run: RunId, *, text: Text) -> Matches:
    """The spans and events that hold a phrase, for the filter. This changes with the viewer.

    Each model call is sent all that came before, so its input counts only where a match is new.
    """
    trace, matcher = store.call(cached_trace, run), store.call(phrase_matcher, Phrase(text))
    same_call = second_reports(trace)
    seen: set[Excerpt] = set()
    excerpts: dict[str, Excerpt] = {}
    for span in trace.spans:
        for match in matcher.in_span(span):
            is_history = span.kind == "model" and match.field.startswith("input")
            if not (is_history and match.excerpt in seen):
                excerpts.setdefault(same_call.get(span.id, span).id, match.excerpt)
            seen.add(match.excerpt)
    for event in trace.events:
        for match in matcher.in_event(event):
            excerpts.setdefault(event.id, match.excerpt)
    return Matches([[row, *_shorten(*excerpt)] for row, excerpt in excerpts.items()])


def _shorten(before: str, match: str, after: str) -> Excerpt:
    return f"…{before[-_BEFORE:]}" if len(before) > _BEFORE else before, match, after[:_AFTER]
