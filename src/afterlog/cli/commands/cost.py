import click
from msgspec.structs import replace

from afterlog.cli import options, output
from afterlog.operations.reading.cost import CostRequest, iter_cost
from afterlog.render.cost import cost_view

SECTION = "Explain"
_DEFAULT_ROWS = 31


@click.command("cost")
@options.run_argument
@options.request_options(CostRequest)
@options.json_option
@options.store_option
def command(request: CostRequest, as_json: bool) -> None:
    """Add up tokens and their cost, by period, model, scope, run or label.

    It covers every run, unless you name one.

    \b
    Examples:
      afterlog cost --since last-week
      afterlog cost --by model --scope my-project
      afterlog cost --by branch --since 2026-12 --until 2026-12
      afterlog cost --by run --limit 5 --json
    """
    store = options.open_store()
    capped = request.limit is None and not as_json
    cost, rows = store.call(iter_cost, replace(request, limit=_DEFAULT_ROWS) if capped else request)
    if not (cost.total.calls or cost.total.duplicate_calls or cost.total.calls_without_usage):
        match = " match" if request.run or any(request.filters.values()) else ""
        output.note(f"No model calls{match} in {store.location}.")
    elif as_json:
        output.print_json(map(cost.json_row, rows))
    else:
        cost.rows = list(rows)
        output.print_view(cost_view(cost))
        if capped and cost.omitted:
            output.note(f"For every row, add: --limit {len(cost.rows) + cost.omitted}")
