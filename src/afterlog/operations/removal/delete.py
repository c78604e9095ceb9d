"""Removing a mistake: one run, or the secrets in all of them."""

from contextlib import closing

from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import derive_run_id, is_run_id
from afterlog.operations.context import StoreContext
from afterlog.operations.removal.results import DatabaseChange, Removal
from afterlog.operations.run_lookup import find_run
from afterlog.storage import state


def delete(
    context: StoreContext, run: str, *, database: str | None = None, dry_run: bool = False
) -> Removal:
    """Remove one run for good.

    run: Its id, a unique start of one, its name in `AFTERLOG_RUN`, or `latest`.
    database: A ClickHouse URL to remove it from as well.
    dry_run: Say what would be removed, and change nothing.
    """
    if not (run and run.strip()):
        raise UsageError("Say which run to delete. See: afterlog runs")
    url = database_url(context, database)
    if context.settings.remote:
        removal = Removal([], 1, 0, [], dry_run, run=find_run(context, run).id)
    else:
        removal = _delete_here(context, run, url, dry_run)
    if url and removal.run:
        from afterlog.index.clickhouse.removal import Remover

        with closing(Remover(url)) as remover:
            records = remover.delete(removal.run, dry_run)
            removal.database = DatabaseChange(remover.location, int(records > 0), records)
            removal.pushed = [place for place in removal.pushed if place != remover.location]
    return removal


def _delete_here(context: StoreContext, run: str, url: str | None, dry_run: bool) -> Removal:
    from afterlog.importing.hooks.scratch import Scratch
    from afterlog.operations.removal import plan as removing

    with removing.exclusive(context.path, dry_run=dry_run):
        found = _run_to_delete(context, run, anywhere=url is not None)
        plan = removing.Plan("delete", removing.all_pairs(context.path), {found})
        removal = removing.remove(context.path, plan, dry_run)
        if not dry_run:
            removing.rename_pairs_of(context.path, found)
            Scratch(found).remove()
    removal.run, removal.runs = found, int(removal.records > 0)
    return removal


def _run_to_delete(context: StoreContext, run: str, anywhere: bool) -> str:
    """Readers no longer see a run whose deletion was killed, or that is only in a database."""
    try:
        return find_run(context, run).id
    except NotFoundError:
        entries = state.read(context.path, state.Pruned)
        removed = {entry.run for entry in entries} if anywhere else state.unerased(context.path)
        named = derive_run_id("named", run)
        ids = [one for one in removed if one.startswith(run.strip().lower()) or one == named]
        if len(ids) == 1:
            return ids[0]
        if anywhere and is_run_id(run):
            return run
        raise


def database_url(context: StoreContext, url: str | None) -> str | None:
    """The database to change. A mistake in its URL is found before anything is removed."""
    if url is not None and context.settings.remote:
        raise UsageError("The store is already a database. Name a folder, or one database.")
    if url is not None:
        from afterlog.index.clickhouse.removal import check

        check(url)
    return url or context.settings.remote
