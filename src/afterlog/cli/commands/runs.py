from itertools import chain, islice

import click
from msgspec.structs import replace

from afterlog.cli import options, output
from afterlog.operations.reading.runs import RunsRequest, iter_runs, runs
from afterlog.render.runs import runs_table

SECTION = "Read"
_DEFAULT_ROWS = 30


@click.command("runs")
@options.request_options(RunsRequest, omit=["offset"])
@options.json_option
@options.store_option
def command(request: RunsRequest, as_json: bool) -> None:
    """List runs, newest first.

    \b
    Examples:
      afterlog runs --status error --since yesterday
      afterlog runs --scope my-project --json
      afterlog runs --where user=u1 --where 'quality<0.5' --sort cost
    """
    store = options.open_store()
    capped = request.limit is None and not as_json
    if as_json and request.limit is None:
        remaining = store.call(iter_runs, request)
        listed = list(islice(remaining, 1))
        output.print_json(chain(listed, remaining))
    else:
        page = store.call(runs, replace(request, limit=_DEFAULT_ROWS) if capped else request)
        listed = page.runs
        output.print_result(as_json, listed, [] if as_json else [runs_table(listed)])
        if capped and page.next_offset:
            first = "newest" if request.sort == "start" else "largest"
            output.note(f"These are the {first} {_DEFAULT_ROWS}. For more, add: --limit 200")
    if listed or request.limit == 0:
        return
    if request.status or any(request.filters.values()):
        output.note(f"No runs match in {store.location}.")
    else:
        output.note(
            f"No runs in {store.location} yet. Try `afterlog import`, or `afterlog run -- COMMAND`."
        )
