import click

from afterlog.cli import completion, options, output

SECTION = "Explain"


@click.command("diff")
@options.run_argument
@click.argument("other", metavar="[RUN]", required=False, shell_complete=completion.runs)
@click.option(
    "--attempts",
    metavar="A B",
    nargs=2,
    type=click.IntRange(min=1),
    help="Compare these two attempts: their briefs, answers and findings.",
)
@click.option("--series", metavar="NAME", help="Which attempts, if the run has several series.")
@click.option("--all", "unfold", is_flag=True, help="Fold nothing.")
@options.json_option
@options.store_option
def command(
    run: str | None,
    other: str | None,
    attempts: tuple[int, int] | None,
    series: str | None,
    unfold: bool,
    as_json: bool,
) -> None:
    """Compare two runs step by step, or two attempts line by line.

    Given one run, it compares that with the latest.

    \b
    Examples:
      afterlog diff 3fa9 b71c
      afterlog diff 3fa9 --attempts 1 2
    """
    from afterlog.render.diff import diff_view
    from afterlog.render.diff_attempts import attempts_view

    store = options.open_store()
    result: object
    if attempts:
        result = drafts = store.diff_attempts(run, *attempts, series=series, other_run=other)
        view = attempts_view(drafts, fold=not unfold)
    elif run is None or series:
        raise click.UsageError("Give two runs, or --attempts 1 2. For their ids: afterlog runs")
    else:
        result = runs = store.diff(run, other)
        view = diff_view(runs, fold=not unfold)
    output.print_result(as_json, [result], view)
