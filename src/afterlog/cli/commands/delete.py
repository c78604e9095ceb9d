import sys
from contextlib import suppress

import click

from afterlog.cli import options, output
from afterlog.cli.confirming import ask, dry_run_option, from_option, yes_option
from afterlog.model.errors import NotFoundError
from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.maintenance import removal_view
from afterlog.render.text import escape_controls

SECTION = "Keep"


@click.command("delete")
@options.run_argument
@yes_option
@dry_run_option
@from_option
@options.json_option
@options.store_option
def command(run: str | None, yes: bool, dry_run: bool, database: str | None, as_json: bool) -> None:
    """Delete one run for good, from every file.

    The other runs stay as they are, and a plain import does not bring it back.

    \b
    Examples:
      afterlog delete 4bf92f35 --dry-run
      afterlog delete latest
      afterlog delete 4bf92f35 --yes --from clickhouse://traces.example.com
    """
    if run is None:
        raise click.UsageError("Say which run to delete: its id, or `latest`.")
    store = options.open_store()
    if not (yes or dry_run):
        plan = store.delete(run, database=database, dry_run=True)
        run, details = (
            plan.run or run,
            "",
        )  # the latest run may be another by the time of the answer
        with suppress(NotFoundError):  # its name is left out, since the secret may be there
            target = store.run(run)
            details = (
                f" ({escape_controls(one_line(target.scope, 40))}, {units.age(target.start_us)})"
            )
        ask(f"Delete run {short_id(run)}{details} for good?")
    removal = store.delete(run, database=database, dry_run=dry_run)
    output.print_result(as_json, [removal], removal_view(removal))
    sys.exit(1 if removal.kept else 0)
