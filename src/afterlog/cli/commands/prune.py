import click

from afterlog.cli import options, output
from afterlog.cli.confirming import dry_run_option
from afterlog.render.maintenance import removal_view

SECTION = "Keep"


@click.command("prune")
@click.option("--older-than", metavar="AGE", required=True, help="An age such as 12h, 30d or 8w.")
@options.scope_option
@dry_run_option
@options.json_option
@options.store_option
def command(older_than: str, scope: str | None, dry_run: bool, as_json: bool) -> None:
    """Delete old runs, a whole file pair at a time.

    A pair goes only if all its runs are that old. Import will not bring them back.

    \b
    Example:
      afterlog prune --older-than 90d --dry-run
    """
    store = options.open_store()
    removal = store.prune(older_than, scope=scope, dry_run=dry_run)
    output.print_result(as_json, [removal], removal_view(removal))
    if not removal.files:
        output.note(f"No file pair in {store.location} can go yet.")
