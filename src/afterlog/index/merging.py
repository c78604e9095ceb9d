"""Turning all the records of one run into its spans and events. Both engines use this."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

from afterlog.index.blocks import as_event, is_event
from afterlog.model.catalog import NOTES
from afterlog.model.merge import merge
from afterlog.model.records import SPAN_TYPES, StoredRecord
from afterlog.model.rows import Event, Run, Span, UsageRow
from afterlog.model.run_labels import run_labels, run_scores
from afterlog.model.run_values import run_commits
from afterlog.model.times import from_datetime
from afterlog.model.totals import run_totals
from afterlog.model.tree import build_tree
from afterlog.storage.lines import Line

RULES_VERSION = 1
"""Increase it when `run_rows` would give other rows for the same records. The local index is then
rebuilt, and the next push to ClickHouse computes the older rows again."""


def run_rows(
    run_id: str, lines: Sequence[Line], scope: str, replayed: Collection[str] = ()
) -> tuple[list[Span], Run, list[UsageRow]]:
    """Return a run's spans in tree order, the run with its totals and labels, and its usage.

    `scope` is used if no span names one. `replayed` is as in `merge_run`.
    """
    spans, first_and_last_events = merge_run(run_id, lines, replayed)
    records = [record for _, record in lines if record.data]
    labels = run_labels(records, spans)
    run, usage = run_totals(spans, first_and_last_events, scope, labels.get("branch"))
    run.labels, run.scores, run.commits = labels, run_scores(records), run_commits(records)
    run.branches = tuple(sorted({row.branch for row in usage if row.branch}))
    return spans, run, usage


def merge_run(
    run: str, records: Iterable[Line], replayed: Collection[str] = ()
) -> tuple[list[Span], list[Event]]:
    """Return a run's spans in tree order, and its first and last events.

    `replayed` holds the ids of the calls that an earlier run also has, and so are counted there.
    """
    by_span: defaultdict[str, list[StoredRecord]] = defaultdict(list)
    events = []
    for _, record in records:
        if record.span and record.type in SPAN_TYPES:
            by_span[record.span].append(record)
        else:
            events.append(record)
    spans = [merge(run, span, span_records) for span, span_records in by_span.items()]
    # A note that is added later does not make a run longer, unless the run has nothing else.
    activity = [event for event in events if event.type not in NOTES]
    first_and_last = _first_and_last(activity if activity or spans else events)
    return build_tree(run, spans, first_and_last, replayed), first_and_last


def events_in(records: Iterable[Line]) -> list[Event]:
    """Return the events among the records, in time order, without duplicates."""
    unique: dict[tuple[int, str], Event] = {}
    for line in records:
        if is_event(line[1]):
            event = as_event(line)
            unique.setdefault((event.ts_us, event.id), event)
    return sorted(unique.values(), key=attrgetter("ts_us"))


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector. Records hold no cycles, so scanning them is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _first_and_last(events: list[StoredRecord]) -> list[Event]:
    ordered = sorted(events, key=lambda event: (event.ts, event.span or ""))
    if len(ordered) > 2:
        ordered = [ordered[0], ordered[-1]]
    return [Event("", from_datetime(event.ts), event.type, span=event.span) for event in ordered]
