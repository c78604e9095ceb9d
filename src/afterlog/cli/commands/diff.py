import click

from afterlog.analysis.diff import RunDiff
from afterlog.cli import completion, options, output
from afterlog.operations.reading.diff import DiffRequest, diff
from afterlog.render.diff import diff_view
from afterlog.render.diff_attempts import attempts_view

SECTION = "Explain"


@click.command("diff")
@options.run_argument
@click.argument("other", metavar="[RUN]", required=False, shell_complete=completion.runs)
@options.request_options(DiffRequest, omit=["other"])
@click.option("--all", "unfold", is_flag=True, help="Fold nothing.")
@options.json_option
@options.store_option
def command(request: DiffRequest, unfold: bool, as_json: bool) -> None:
    """Compare two runs step by step, or two attempts line by line.

    Given one run, it compares that with the latest.

    \b
    Examples:
      afterlog diff 3fa9 b71c
      afterlog diff 3fa9 --attempts 1 2
    """
    if not request.attempts and (request.run is None or request.series):
        raise click.UsageError("Give two runs, or --attempts 1 2. For their ids: afterlog runs")
    result = options.open_store().call(diff, request)
    if isinstance(result, RunDiff):
        view = diff_view(result, fold=not unfold)
    else:
        view = attempts_view(result, fold=not unfold)
    output.print_result(as_json, [result], view)
