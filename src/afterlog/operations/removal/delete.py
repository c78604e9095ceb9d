"""Deleting one run, from the files and from a database."""

from contextlib import closing

from afterlog.importing.hooks.session_state import SessionState
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import derive_run_id, is_run_id
from afterlog.operations.context import StoreContext
from afterlog.operations.removal.plan import (
    Plan,
    all_pairs,
    carry_out,
    removal_lock,
    rename_pairs_of,
)
from afterlog.operations.removal.results import DatabaseChange, Removal
from afterlog.operations.run_lookup import find_run
from afterlog.storage import state


def delete(
    context: StoreContext, run: str, *, database: str | None = None, dry_run: bool = False
) -> Removal:
    """Remove one run for good, and from the ClickHouse `database` too, if one is given."""
    if not (run and run.strip()):
        raise UsageError("Say which run to delete. See: afterlog runs")
    url = database_url(context, database)
    if context.settings.remote:
        removal = Removal([], 1, 0, [], dry_run, run=find_run(context, run).id)
    else:
        removal = _delete_from_files(context, run, url, dry_run)
    if url and removal.run:
        from afterlog.index.clickhouse.engine import Engine
        from afterlog.index.clickhouse.removal import Remover

        with closing(Remover(Engine(url))) as remover:
            records = remover.delete(removal.run, dry_run)
            removal.database = DatabaseChange(remover.location, int(records > 0), records)
            removal.pushed = [place for place in removal.pushed if place != remover.location]
    return removal


def _delete_from_files(context: StoreContext, run: str, url: str | None, dry_run: bool) -> Removal:

    with removal_lock(context.path, dry_run=dry_run):
        run_id = _run_to_delete(context, run, in_database=url is not None)
        plan = Plan("delete", all_pairs(context.path), {run_id})
        context.index.close()  # its file is about to go, and frees no space while it is open
        removal = carry_out(context.path, plan, dry_run)
        if not dry_run:
            rename_pairs_of(context.path, run_id)
            SessionState(run_id).remove()
    removal.run, removal.runs = run_id, int(removal.records > 0)
    return removal


def _run_to_delete(context: StoreContext, run: str, in_database: bool) -> str:
    """Return the run's id, also if its deletion was killed, or it is only in a database."""
    try:
        return find_run(context, run).id
    except NotFoundError:
        entries = state.read(context.path, state.Pruned)
        removed = {entry.run for entry in entries} if in_database else state.unerased(context.path)
        named = derive_run_id("named", run)
        ids = [
            run_id
            for run_id in removed
            if run_id.startswith(run.strip().lower()) or run_id == named
        ]
        if len(ids) == 1:
            return ids[0]
        if in_database and is_run_id(run):
            return run
        raise


def database_url(context: StoreContext, url: str | None) -> str | None:
    """Return the URL of the database to change, if any, checked before anything is removed."""
    if url is not None and context.settings.remote:
        raise UsageError("The store is already a database. Name a folder, or one database.")
    if url is not None:
        from afterlog.index.clickhouse.removal import check_database

        check_database(url)
    return url or context.settings.remote
