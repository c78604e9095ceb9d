"""The steps that `prune`, `clear`, `delete` and `redact` share."""

import errno
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from afterlog.index.sqlite import database
from afterlog.model.errors import AfterlogError
from afterlog.model.records import StoredRecord
from afterlog.model.times import format_timestamp, from_datetime, now
from afterlog.operations.otlp_sender import SentRequest
from afterlog.operations.removal.results import KeptPair, Removal
from afterlog.storage import paths, pushed, removal, rewrite, state
from afterlog.storage.content_file import is_json
from afterlog.storage.lock import locked
from afterlog.storage.pair_info import PairInfo, inspect_pairs, is_linked
from afterlog.storage.rewrite import Changes, Edit, PairContents
from afterlog.storage.state import Pruned

LINKED = "is behind a symbolic link, so it is left as it is"
_RUN_FIELD = re.compile(rb'"run": ?"([^"]*)"')
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


class Plan(Struct):
    """What one command is to remove.

    by: The command's name.
    pairs: Every pair in the store.
    runs: The runs that go, from every pair.
    whole: Pairs to delete whatever they hold.
    idle: Pairs to delete unless they are written to meanwhile.
    parts: For a run of which only a part goes, the test for a record in that part.
    scope: The scope that those parts belong to.
    """

    by: str
    pairs: list[PairInfo]
    runs: Collection[str]
    whole: list[PairInfo] = []
    idle: list[PairInfo] = []
    parts: Mapping[str, Callable[[StoredRecord], bool]] = {}
    scope: str | None = None
    kept: list[KeptPair] = []


@contextmanager
def removal_lock(store: Path, *, dry_run: bool = False) -> Iterator[None]:
    """Keep imports and other removals out, and first clean up after one that was killed."""
    if dry_run or not (store / paths.TRACES).is_dir():
        yield
        return
    with locked(store, "import"):
        removal.recover(store)
        yield


def all_pairs(store: Path) -> list[PairInfo]:
    return list(inspect_pairs(store, {}))


def last_records(pairs: Iterable[PairInfo]) -> dict[str, int]:
    """Return the time of each run's last record."""
    last: dict[str, int] = {}
    for pair in pairs:
        last.update({run: max(at, last.get(run, at)) for run, at in pair.runs.items() if run})
    return last


def carry_out(store: Path, plan: Plan, dry_run: bool) -> Removal:
    """Carry out a plan, and with it any removal that was left unfinished.

    The runs are hidden first, so that no reader sees a part of one, whenever this is killed.
    """
    earlier = state.unerased(store)
    kept, idle = list(plan.kept), plan.idle
    if idle and not dry_run:
        idle, grown = _retire(idle)
        kept += [KeptPair(pair.name, "was written to just now") for pair in grown]
    deleted = [*plan.whole, *idle]
    runs = plan.runs
    if plan.by == "prune":  # those of a pair that was kept after all stay
        runs = {run for pair in deleted for run in pair.runs if run} - plan.parts.keys()
    entries = _state_entries(store, plan, runs, deleted)
    hidden = earlier | {entry.run: entry for entry in entries if not entry.erased}
    deleted_names = {pair.name for pair in deleted}
    others = [pair for pair in plan.pairs if pair.name not in deleted_names]
    to_rewrite = [pair for pair in others if any(r in hidden or r in plan.parts for r in pair.runs)]
    linked = [pair for pair in to_rewrite if pair.linked]
    kept += [KeptPair(pair.name, LINKED) for pair in linked]
    editor = partial(_edit_pair, hidden, plan.parts)
    editors = {pair.path: editor for pair in to_rewrite if not pair.linked}
    editors |= dict.fromkeys(_with_leftovers(others, plan.pairs, hidden, editor), editor)

    if dry_run:
        changes = preview(editors)
    else:
        with reporting_full_disk(plan.by):
            changes = _erase(store, plan, entries, deleted, editors)
        for file in (store / paths.FINGERPRINTS).glob("*"):
            if file.name in hidden:
                file.unlink(missing_ok=True)
        left_behind = {run for pair in linked for run in pair.runs}
        state.append(
            store,
            (
                replace(entry, erased=True)
                for entry in hidden.values()
                if entry.run not in left_behind
            ),
        )
    new = [entry for entry in entries if entry != earlier.get(entry.run)]
    return Removal(
        files=[pair.name for pair in deleted],
        runs=len(new),
        bytes=sum(pair.size for pair in deleted) + max(0, changes.bytes),
        kept=kept,
        dry_run=dry_run,
        rewritten=changes.files,
        records=changes.records,
        leftovers=changes.leftovers,
        resealed=changes.sealed,
        pushed=[] if plan.by == "prune" else pushed_to(store, _first_times(plan.pairs, new)),
    )


def rename_pairs_of(store: Path, run: str) -> None:
    """Rename the pairs that were named after a deleted run. They hold only the event about it."""
    named = [events for events in paths.pairs(store) if events.name.startswith(f"{run}.")]
    for events in named:
        if "~" in events.name and not is_linked(events):
            removal.move(store, events, events.parent.name, f"{format_timestamp(now())[:7]}.000")


def preview(editors: Mapping[Path, rewrite.Editor]) -> Changes:
    """Return what the editors would change, without changing it."""
    changes = Changes()
    for events, editor in editors.items():
        changes.add(rewrite.preview(events, editor))
    return changes


def drop_index(store: Path) -> None:
    """Delete the index, whose free pages and journal hold old text. The next read rebuilds it."""
    if (store / paths.TRACES).is_dir():
        with locked(store, "index"):
            database.delete(store / paths.INDEX)


@contextmanager
def reporting_full_disk(by: str) -> Iterator[None]:
    """Turn a full disk during the command `by` into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL_DISK:
            raise
        raise AfterlogError(
            f"The disk is full, and `{by}` needs room for a copy of a file pair. It did not "
            "finish, and nothing else was lost. Free some space, and run it again."
        ) from None


def pushed_to(store: Path, runs: Mapping[str, int]) -> list[str]:
    """Return the places that may have a copy of these runs, given with their first times."""

    if not runs:
        return []
    places = list(pushed.pushed_since(store, min(now(), *runs.values())))
    receivers = [place for place in places if place.startswith(("http://", "https://"))]
    databases = [place for place in places if place not in receivers]
    if any(entry.run in runs for entry in state.read(store, SentRequest)):
        return databases + (receivers or ["an OTLP receiver"])
    return databases


def _erase(
    store: Path,
    plan: Plan,
    entries: list[Pruned],
    deleted: list[PairInfo],
    editors: Mapping[Path, rewrite.Editor],
) -> Changes:
    """Change the files. Whole pairs go last, so that after a kill the command finds its work."""
    note = {"by": plan.by}
    if plan.by == "delete":
        note["deleted"] = " ".join(run[:8] for run in plan.runs)
    files = [pair.path for pair in deleted]
    if not (entries or files or editors):
        return Changes()
    drop_index(store)
    try:
        try:
            state.append(store, entries)
        except OSError as error:
            if error.errno not in _FULL_DISK:
                raise
            removal.delete(store, files)
            state.append(store, entries)
        if files and not _has_room(store, editors):
            removal.delete(store, files)
        changes = removal.replace(store, editors, note)
        removal.delete(store, files)
    finally:
        drop_index(store)
    return changes


def _has_room(store: Path, pairs: Iterable[Path]) -> bool:

    spare = 64 * 1024
    return shutil.disk_usage(store).free > max(map(paths.pair_size, pairs), default=0) + spare


def _retire(pairs: list[PairInfo]) -> tuple[list[PairInfo], list[PairInfo]]:
    """Make writers leave the pairs. Return those that stayed as they were, and those that grew."""
    renamed = removal.retire([pair.path for pair in pairs])
    unchanged: list[PairInfo] = []
    grown: list[PairInfo] = []
    for pair in pairs:
        pair.path = renamed[pair.path]
        (unchanged if paths.pair_size(pair.path) == pair.size else grown).append(pair)
    return unchanged, grown


def _state_entries(
    store: Path, plan: Plan, runs: Collection[str], deleted: list[PairInfo]
) -> list[Pruned]:
    """Return the state file's entry for each run. One that goes only in part is not hidden."""
    before = {(entry.run, entry.scope): entry for entry in state.read(store, Pruned)}
    entries, now_us = [], now()
    for ids, pairs, scope in ((runs, plan.pairs, None), (plan.parts, deleted, plan.scope)):
        future: dict[str | None, int] = {}
        for pair in pairs:
            future.update({run: min(at, future.get(run, at)) for run, at in pair.future.items()})
        hooked = {run for pair in pairs for run in pair.hooked}
        for run, until in last_records(pairs).items():
            if run not in ids:
                continue
            old = before.get((run, scope))
            if old and not old.erased and old.until_us >= until:
                entries.append(old)
                continue
            if run in hooked and plan.by != "prune":
                until = max(until, now_us)  # a hook has a prompt before the transcript does
            until = max(until, 1)  # zero would say that the run was restored
            gap = (now_us, future[run]) if run in future else None
            # What was deleted on purpose stays so when the rest of its run is pruned.
            by = old.by if old and old.until_us and plan.by == "prune" else plan.by
            entries.append(Pruned(run, until, by, scope is not None, scope, gap))
    return entries


def _edit_pair(
    hidden: Mapping[str, Pruned],
    parts: Mapping[str, Callable[[StoredRecord], bool]],
    pair: PairContents,
) -> Edit:
    """Return the edit that drops the removed records from one pair."""
    edit = Edit()
    for index, (_, record) in enumerate(pair.records):
        entry, in_part = hidden.get(record.run or ""), parts.get(record.run or "")
        if (entry and from_datetime(record.ts) <= entry.until_us) or (in_part and in_part(record)):
            edit.records[index] = None
    for index, text in enumerate(pair.unreadable):
        # A torn line that names no run may be a piece of any.
        if not (is_json(text) or _RUN_FIELD.search(text)) or _mentions_any(text, hidden):
            edit.unreadable[index] = None
    return edit


def _mentions_any(text: bytes, runs: Collection[str]) -> bool:
    return any(run.decode(errors="replace") in runs for run in _RUN_FIELD.findall(text))


def _with_leftovers(
    pairs: list[PairInfo], in_store: list[PairInfo], runs: Collection[str], editor: rewrite.Editor
) -> Iterator[Path]:
    """Yield the pairs with no record of the runs, but perhaps a piece from a killed write."""
    holding = {pair.name for pair in in_store if any(run in runs for run in pair.runs)}
    folders = {pair.path.parent for pair in in_store if pair.name in holding}
    for pair in pairs:
        if pair.linked or pair.name in holding:
            continue
        if pair.path.parent in folders:
            if rewrite.preview(pair.path, editor).files:
                yield pair.path
        elif pair.skipped:
            with rewrite.read_pair(pair.path) as contents:
                if any(_mentions_any(text, runs) for text in contents.unreadable):
                    yield pair.path


def _first_times(pairs: list[PairInfo], entries: list[Pruned]) -> dict[str, int]:
    first = {entry.run: entry.until_us for entry in entries}
    for pair in pairs:
        first.update({run: min(at, first[run]) for run, at in pair.began.items() if run in first})
    return first
