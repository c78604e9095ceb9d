import click

from afterlog.cli import completion, options, output
from afterlog.cli.confirming import ask, dry_run_option, yes_option
from afterlog.render import units
from afterlog.render.maintenance import removal_view
from afterlog.render.text import escape_controls

SECTION = "Keep"


@click.command("clear")
@click.argument("scope", shell_complete=completion.scopes)
@yes_option
@dry_run_option
@options.json_option
@options.store_option
def command(scope: str, yes: bool, dry_run: bool, as_json: bool) -> None:
    """Delete one scope for good. Import will not bring its runs back.

    \b
    Example:
      afterlog clear old-project
    """
    store = options.open_store()
    if not (yes or dry_run):
        plan = store.clear(scope, dry_run=True)
        runs, size = units.plural(plan.runs, "run"), units.size(plan.bytes)
        what = f"{runs} ({size}) of {escape_controls(scope)}"
        ask(f"Delete {what} for good?")
    removal = store.clear(scope, dry_run=dry_run)
    output.print_result(as_json, [removal], removal_view(removal))
