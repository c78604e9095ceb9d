"""Removing a mistake: one run, or the secrets in all of them."""

from collections.abc import Iterable
from contextlib import closing

from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import derive_run_id, is_run_id
from afterlog.operations.reading import Reading
from afterlog.operations.removals import DatabaseChange, Redaction, Removal
from afterlog.storage import state

SHORTEST_SECRET = 4


class Deleting(Reading):
    """Both leave what they remove in no file of the store, and import does not bring it back."""

    def delete(self, run: str, *, database: str | None = None, dry_run: bool = False) -> Removal:
        """Remove one run for good.

        run: Its id, a unique start of one, its name in `AFTERLOG_RUN`, or `latest`.
        database: A ClickHouse URL to remove it from as well.
        dry_run: Say what would be removed, and change nothing.
        """
        if not (run and run.strip()):
            raise UsageError("Say which run to delete. See: afterlog runs")
        url = self._database(database)
        if self.settings.remote:
            removal = Removal([], 1, 0, [], dry_run, run=self.run(run).id)
        else:
            removal = self._delete_here(run, url, dry_run)
        if url and removal.run:
            from afterlog.index.clickhouse.removal import Remover

            with closing(Remover(url)) as remover:
                records = remover.delete(removal.run, dry_run)
                removal.database = DatabaseChange(remover.location, int(records > 0), records)
                removal.pushed = [place for place in removal.pushed if place != remover.location]
        return removal

    def redact(
        self,
        secrets: Iterable[str] = (),
        *,
        database: str | None = None,
        dry_run: bool = False,
    ) -> Redaction:
        """Apply today's masks to all that is stored.

        secrets: More texts to mask, wherever they are, now and in later imports.
        database: A ClickHouse URL to do the same in.
        dry_run: Say what would be masked, and change nothing.
        """
        from afterlog.operations.masks import todays_masks

        given, url, result = _checked(secrets), self._database(database), Redaction(dry_run)
        with todays_masks(self.settings, given, dry_run) as masks:
            if not self.settings.remote:
                from afterlog.operations.store_redaction import redact_store

                result = redact_store(self.path, masks, dry_run)
            if url:
                from afterlog.operations.database_redaction import redact_database

                redact_database(url, masks, result)
        return result

    def _delete_here(self, run: str, url: str | None, dry_run: bool) -> Removal:
        from afterlog.importing.hooks.scratch import Scratch
        from afterlog.operations import removing

        with removing.exclusive(self.path, dry_run=dry_run):
            found = self._run_to_delete(run, anywhere=url is not None)
            plan = removing.Plan("delete", removing.all_pairs(self.path), {found})
            removal = removing.remove(self.path, plan, dry_run)
            if not dry_run:
                removing.rename_pairs_of(self.path, found)
                Scratch(found).remove()
        removal.run, removal.runs = found, int(removal.records > 0)
        return removal

    def _run_to_delete(self, run: str, anywhere: bool) -> str:
        """Readers no longer see a run whose deletion was killed, or that is only in a database."""
        try:
            return self.run(run).id
        except NotFoundError:
            entries = state.read(self.path, state.Pruned)
            removed = {entry.run for entry in entries} if anywhere else state.unerased(self.path)
            named = derive_run_id("named", run)
            ids = [one for one in removed if one.startswith(run.strip().lower()) or one == named]
            if len(ids) == 1:
                return ids[0]
            if anywhere and is_run_id(run):
                return run
            raise

    def _database(self, url: str | None) -> str | None:
        """The database to change. A mistake in its URL is found before anything is removed."""
        if url is not None and self.settings.remote:
            raise UsageError("The store is already a database. Name a folder, or one database.")
        if url is not None:
            from afterlog.index.clickhouse.removal import check

            check(url)
        return url or self.settings.remote


def _checked(secrets: Iterable[str]) -> list[str]:
    """The texts without the space around them. An error names a text by its number only."""
    given = []
    for number, text in enumerate([secrets] if isinstance(secrets, str) else secrets, 1):
        if 0 < len(text := text.strip()) < SHORTEST_SECRET:
            raise UsageError(
                f"Secret {number} has under {SHORTEST_SECRET} characters, so masking it would "
                "destroy ordinary text. Nothing was changed. Use `delete` on its run."
            )
        given += [text] if text else []
    return given
