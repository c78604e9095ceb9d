import sys

import click

from afterlog.cli import completion, options, output
from afterlog.model.errors import NotFoundError
from afterlog.render.outline import FITS
from afterlog.render.show import closer_look, show
from afterlog.render.text import Line

SECTION = "Read"


@click.command("show")
@options.run_argument
@click.option(
    "--span",
    metavar="ID",
    shell_complete=completion.spans,
    help="One span in full, by the start of its id.",
)
@click.option(
    "--scope", metavar="S", shell_complete=completion.scopes, help="The latest run of this scope."
)
@click.option("--all", "unfold", is_flag=True, help="Fold nothing, however long the run.")
@options.json_option
@options.store_option
def command(
    run: str | None, span: str | None, scope: str | None, unfold: bool, as_json: bool
) -> None:
    """Show a run as a tree of its steps.

    RUN is an id or the start of one. Left out, or `latest`, it is this project's latest run.

    \b
    Examples:
      afterlog show
      afterlog show 3f2a --span 9c1e
    """
    store = options.open_store()
    if scope is not None and run is None:
        if not (latest := store.runs(scope=scope, limit=1)):
            raise NotFoundError(f"{store.location} has no run in {scope!r}. See: afterlog runs")
        run = latest[0].id
    trace = store.trace(run)
    if as_json:
        spans = [trace.span(span)] if span else trace.spans
        output.print_json(store.whole(spans, trace))
    elif span:
        from afterlog.render.detail import detail

        (found,) = store.whole([trace.span(span)], trace)
        output.print_view(detail(trace, found, width=output.width(), catalog=store.catalog))
    else:
        fits = None if unfold else FITS
        output.print_view(show(trace, width=output.width(), fits=fits, catalog=store.catalog))
        if sys.stdout.isatty():
            output.print_view([Line(), closer_look(trace)])
