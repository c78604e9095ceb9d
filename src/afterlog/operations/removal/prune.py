"""Deleting old runs, or a whole scope. These work on the files, so on this machine only."""

from afterlog.model import scopes
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.rows import RunFilter
from afterlog.model.times import now, parse_age
from afterlog.model.units import plural
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import to_run_filter
from afterlog.operations.removal.plan import Plan, all_pairs, carry_out, last_records, removal_lock
from afterlog.operations.removal.results import KeptPair, Removal
from afterlog.operations.removal.shared_runs import shared_runs
from afterlog.operations.run_lookup import load_runs
from afterlog.storage import paths
from afterlog.storage.removal import remove_if_empty


def prune(
    context: StoreContext, older_than: str, *, scope: str | None = None, dry_run: bool = False
) -> Removal:
    """Delete the file pairs in which every run is over, and is older than an age like `30d`."""

    cutoff = now() - parse_age(older_than)
    with removal_lock(context.path, dry_run=dry_run):
        return carry_out(context.path, _prune_plan(context, cutoff, scope), dry_run)


def clear(context: StoreContext, scope: str, *, dry_run: bool = False) -> Removal:
    """Delete one scope. Its name must be spelled out, and must fit no other."""

    with removal_lock(context.path, dry_run=dry_run):
        plan = _clear_plan(context, scope)
        removal = carry_out(context.path, plan, dry_run)
        for folder in () if dry_run else paths.scope_folders(context.path):
            if _is_folder_of(plan.scope or "", folder):
                remove_if_empty(context.path / paths.TRACES / folder)
    return removal


def _prune_plan(context: StoreContext, cutoff: int, scope: str | None) -> Plan:

    in_store = all_pairs(context.path)
    last = last_records(in_store)
    running = {run.id for run in load_runs(context, to_run_filter(context, {}), "running")}
    pairs = [pair for pair in in_store if not pair.linked]
    if scope is not None:
        keys = scopes.matching(scope, {pair.scope for pair in pairs})
        pairs = [pair for pair in pairs if pair.scope in keys]
    old, kept = [], []
    for pair in pairs:
        newer = sum(last[run] >= cutoff or run in running for run in pair.runs if run)
        if pair.runs:
            last_without_run = pair.runs.get(None, 0)
        else:  # with no readable record, only the file says how old it is
            last_without_run = pair.path.stat().st_mtime_ns // 1000
        if newer or last_without_run >= cutoff:
            reason = plural(newer, "newer or running run") if newer else "newer records"
            kept.append(KeptPair(pair.name, f"holds {reason}"))
        else:
            old.append(pair)
    plan = Plan("prune", in_store, (), idle=old, kept=kept)
    if scope is not None and old:  # what another project recorded under the same id stays
        names, plan.scope = {pair.name for pair in pairs}, old[0].scope
        others = [pair for pair in in_store if pair.name not in names]
        runs = {run for pair in old for run in pair.runs if run}
        plan.parts = shared_runs(plan.scope, pairs, others, runs)
    return plan


def _clear_plan(context: StoreContext, scope: str) -> Plan:

    pairs = all_pairs(context.path)
    key = _resolve_scope(
        context, scope, set(map(paths.folder_scope, paths.scope_folders(context.path)))
    )
    inside = [pair for pair in pairs if _is_folder_of(key, pair.path.parent.name)]
    names = {pair.name for pair in inside}
    others = [pair for pair in pairs if pair.name not in names]
    scope_runs = {run for pair in inside for run in pair.runs if run}
    scope_runs |= {run.id for run in context.index.runs(RunFilter(scopes=(key,)))}
    parts = shared_runs(key, inside, others, scope_runs)
    runs = scope_runs - parts.keys()
    whole = [pair for pair in inside if not pair.linked]
    idle = [pair for pair in others if pair.runs and pair.runs.keys() <= runs]
    idle = [pair for pair in idle if not pair.linked]
    return Plan("clear", pairs, runs, whole, idle, parts, key)


def _resolve_scope(context: StoreContext, scope: str, folders: set[str]) -> str:
    """Return the key of the one scope that a name fits. Raise if it fits none, or several."""
    context.index.refresh()
    labels = scopes.display_names({*context.index.scopes(), *folders})
    keys = scopes.matching(scope, labels)
    if not keys:
        raise NotFoundError(f"{context.location} has no scope {scope!r}. See: afterlog doctor")
    if len(keys) > 1:
        names = " or ".join(sorted(labels[key] for key in keys))
        raise UsageError(f"{scope!r} fits {len(keys)} scopes. Say which: {names}.")
    return keys[0]


def _is_folder_of(scope: str, folder: str) -> bool:
    return folder == paths.scope_folder(scope) or paths.folder_scope(folder) == scope
