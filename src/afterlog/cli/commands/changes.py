import click

from afterlog.cli import options, output
from afterlog.operations.reading.changes import ChangesRequest, changes
from afterlog.render.changes import changes_view

SECTION = "Read"


@click.command("changes")
@options.run_argument
@options.request_options(ChangesRequest)
@options.json_option
@options.store_option
def command(request: ChangesRequest, as_json: bool) -> None:
    """List a run's edited files, commits and pull requests.

    The lines added and removed are the sums of each file's edits. Edits that failed or were denied
    do not count. To go the other way, give `runs` --where file=PATH or --where commit=ID.

    \b
    Examples:
      afterlog changes
      afterlog changes 3f2a --json
    """
    result = options.open_store().call(changes, request)
    output.print_result(as_json, [result], changes_view(result))
