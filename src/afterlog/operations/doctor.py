"""What a store holds, what was lost on the way there, and whether the set-up is sound."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from afterlog.analysis.checks.rules import read_rules
from afterlog.analysis.symptoms import symptom_settings
from afterlog.config import sections
from afterlog.config.files import ConfigError
from afterlog.config.settings import Settings
from afterlog.model import scopes
from afterlog.model.catalog import EventType
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import format_timestamp, now
from afterlog.model.trace import resolve_run_status
from afterlog.operations.context import StoreContext
from afterlog.storage import state
from afterlog.storage.pair_info import PairInfo, inspect_pairs


class ScopeHealth(Struct):
    """What one scope holds, and what it has lost. `events` counts its records by type."""

    scope: str
    runs: int
    events: dict[str, int]
    last_activity: str | None
    open_spans: int
    crashed_runs: int
    skipped_lines: int
    dropped_writes: int
    files: int
    bytes: int


class Health(Struct):
    """The state of a store. `problems` are the mistakes in the settings files."""

    store: str
    writable: bool
    settings_files: list[str]
    problems: list[str]
    scopes: list[ScopeHealth]


def doctor(context: StoreContext, *, scope: str | None = None) -> Health:
    """Read every file, and say for each scope what it holds and what was lost."""

    pairs: defaultdict[str, list[PairInfo]] = defaultdict(list)
    for pair in inspect_pairs(context.path, state.pruned_runs(context.path)):
        pairs[pair.scope].append(pair)
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    context.index.refresh()
    for run in context.index.runs(RunFilter()):
        runs[run.scope].append(resolve_run_status(run, context.index.liveness, now()))
    labels = scopes.display_names({*pairs, *runs})
    keys = sorted(labels if scope is None else scopes.matching(scope, labels))
    nearest = next(path for path in (context.path, *context.path.parents) if path.exists())
    return Health(
        context.location,
        nearest.is_dir() and os.access(nearest, os.W_OK),
        [str(path) for path in context.settings.files],
        list(dict.fromkeys(_settings_problems(context.settings))),
        [_scope_health(labels[key], pairs[key], runs[key]) for key in keys],
    )


def _scope_health(scope: str, pairs: list[PairInfo], runs: list[Run]) -> ScopeHealth:
    last = max((at_us for pair in pairs for at_us in pair.runs.values()), default=None)
    types: Counter[str] = Counter()
    for pair in pairs:
        types.update(pair.types)
    return ScopeHealth(
        scope,
        runs=len(runs),
        events=dict(types.most_common()),
        last_activity=None if last is None else format_timestamp(last),
        open_spans=sum(run.open_spans for run in runs),
        crashed_runs=sum(run.status == "crashed" for run in runs),
        skipped_lines=sum(pair.skipped for pair in pairs),
        dropped_writes=sum(pair.dropped for pair in pairs),
        files=len(pairs),
        bytes=sum(pair.size for pair in pairs),
    )


def _settings_problems(settings: Settings) -> Iterator[str]:
    """Read every section of the settings, and yield the message of each mistake."""
    for read in (
        Settings.privacy,
        lambda settings: settings.table("events", EventType),
        lambda settings: settings.table("prices", sections.Rates),
        sections.user_causes,
        sections.declared_rules,
        symptom_settings,
        read_rules,
    ):
        try:
            read(settings)
        except ConfigError as error:
            yield str(error)
    with suppress(ConfigError):
        for path in settings.ignored_keep_files():
            yield f"{path}: `mask.keep` is ignored here. Put it in your own afterlog.toml."
