import sys

import click

from afterlog.cli import options, output
from afterlog.operations.reading.show import ShowRequest, trace_to_show
from afterlog.render.outline import MAX_UNFOLDED_ROWS
from afterlog.render.show import show, suggest_span
from afterlog.render.text import Line

SECTION = "Read"


@click.command("show")
@options.run_argument
@options.request_options(ShowRequest)
@click.option("--all", "unfold", is_flag=True, help="Fold nothing, however long the run.")
@options.json_option
@options.store_option
def command(request: ShowRequest, unfold: bool, as_json: bool) -> None:
    """Show a run as a tree of its steps.

    RUN is an id or the start of one. Left out, or `latest`, it is this project's latest run.

    \b
    Examples:
      afterlog show
      afterlog show 3f2a --span 9c1e
    """
    store = options.open_store()
    trace = store.call(trace_to_show, request)
    if as_json:
        spans = [trace.span(request.span)] if request.span else trace.spans
        output.print_json(store.whole(spans, trace))
    elif request.span:
        from afterlog.render.detail import detail

        (span,) = store.whole([trace.span(request.span)], trace)
        output.print_view(detail(trace, span, width=output.width(), catalog=store.catalog))
    else:
        fits = None if unfold else MAX_UNFOLDED_ROWS
        output.print_view(show(trace, width=output.width(), fits=fits, catalog=store.catalog))
        if sys.stdout.isatty():
            output.print_view([Line(), suggest_span(trace)])
