"""Loading runs from the index, and finding the one that a user names."""

from collections.abc import Iterator, Sequence

from afterlog.formats.agents import PACKAGES
from afterlog.formats.transcript.ids import session_run
from afterlog.model import scopes
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import derive_run_id
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.model.trace import resolve_run_status
from afterlog.operations.context import StoreContext


def find_run(context: StoreContext, run: str | None) -> Run:
    """Refresh the index, and return the run that `run` names. See `resolve_run`."""
    context.index.refresh()
    return resolve_run(context, run)


def resolve_run(context: StoreContext, run: str | None) -> Run:
    """Return the run with this id, unique id prefix, `AFTERLOG_RUN` name or agent's session id.

    None and `latest` mean the latest run of the current scope, or else of the store.
    """
    match = _latest_run(context) if run is None or run == "latest" else _named_run(context, run)
    context.skipped |= context.index.skipped(RunFilter(runs=(match.id,)))
    return match


def load_runs(
    context: StoreContext,
    where: RunFilter,
    status: Status | None = None,
    limit: int | None = None,
    offset: int = 0,
    priced: bool = True,
) -> list[Run]:
    """Return the matching runs, newest first, with their present status, scope label and cost."""
    # Only this machine knows whether an open run is alive, so the index cannot filter those by
    # status or time. Fetch enough rows to drop them all.
    filters_open_runs = status is not None or where.since_us is not None
    extra = context.index.open_runs() if filters_open_runs else 0
    fetch = None if limit is None else offset + limit + extra
    runs = _with_live_status(context, context.index.runs(where, status, fetch), where, status)
    runs = runs[offset : None if limit is None else offset + limit]
    if priced:
        context.prices.price_runs(runs, context.index)
    return runs


def stream_runs(
    context: StoreContext, where: RunFilter, status: Status | None, priced: bool = True
) -> Iterator[Run]:
    """Yield what `load_runs` returns, holding one page of runs at a time."""
    for page in context.index.run_batches(where, status):
        runs = _with_live_status(context, page, where, status)
        if priced:
            context.prices.price_runs(runs, context.index)
        yield from runs


def run_trees(context: StoreContext, roots: Sequence[Run]) -> list[list[Run]]:
    """Return a list for each root: the root, then the commands that ran inside it, however deep."""
    children: dict[str | None, list[Run]] = {}
    level = roots
    while ids := tuple({run.id for run in level if run.id not in children}):
        children |= {run_id: [] for run_id in ids}
        level = load_runs(context, RunFilter(sessions=ids))
        for run in level:
            children[run.session].append(run)
    trees = [[root] for root in roots]
    for tree in trees:
        for run in tree:  # the list grows as it is read; a cycle can only lead back to the root
            tree += [child for child in children[run.id] if child.id != tree[0].id]
    return trees


def ids_with_prefix(context: StoreContext, prefix: str, limit: int) -> list[str]:
    """Return some run ids that start with `prefix`, as it is typed or else in lower case.

    Our own ids are in lower case, but a line that another program wrote may have any.
    """
    prefix = as_stored(prefix.strip())
    return context.index.run_ids(prefix, limit) or context.index.run_ids(prefix.lower(), limit)


def scope_labels(context: StoreContext) -> dict[str, str]:
    """Return the name to show for each scope, by its key."""
    return scopes.display_names(context.index.scopes())


def as_stored(text: str) -> str:
    """Escape lone surrogates in a user's text, as the writer does."""
    return text.encode(errors="backslashreplace").decode()


def _latest_run(context: StoreContext) -> Run:
    current_scopes = tuple(scopes.matching(context.settings.scope, context.index.scopes()))
    for where in (RunFilter(scopes=current_scopes), RunFilter()):
        if runs := load_runs(context, where, limit=1):
            return runs[0]
    raise NotFoundError(
        f"There are no runs in {context.location}. "
        "Record one with `afterlog run -- COMMAND`, or try `afterlog import`. "
        "If there should be some, `afterlog doctor` counts the lines that were skipped."
    )


def _named_run(context: StoreContext, name: str) -> Run:
    ids = ids_with_prefix(context, name, 4) if name.strip() else []
    if name in ids:
        ids = [name]
    elif not ids:
        session = as_stored(name).strip()
        ids = [derive_run_id("named", as_stored(name))]
        ids += [session_run(agent, id) for agent in PACKAGES for id in (session, session.lower())]
    elif len(ids) > 1:
        examples = ", ".join(run_id[: len(name) + 6] for run_id in ids)
        raise UsageError(
            f"Several runs start with {name!r}, such as {examples}. Give more of the id."
        )
    if runs := load_runs(context, RunFilter(runs=tuple(ids))):
        return runs[0]
    raise NotFoundError(f"No run starts with {name!r} in {context.location}. See: afterlog runs")


def _with_live_status(
    context: StoreContext, stored: list[Run], where: RunFilter, status: Status | None
) -> list[Run]:
    """Resolve each run's status and scope label, and drop those that then fail the filter."""
    now_us, labels, since_us = now(), scope_labels(context), where.since_us or 0
    resolved = (resolve_run_status(run, context.index.liveness, now_us) for run in stored)
    runs = [run for run in resolved if status in (None, run.status) and run.end_us >= since_us]
    for run in runs:
        run.scope = labels.get(run.scope, run.scope)
    return runs
