from typing import Any, get_args

import click

from afterlog.analysis.cost import By
from afterlog.cli import options, output
from afterlog.render.cost import cost_view

SECTION = "Explain"
_SHOWN = 31


@click.command("cost")
@options.run_argument
@click.option(
    "--by",
    type=click.Choice(get_args(By), case_sensitive=False),
    default="day",
    show_default=True,
    help="What each row stands for.",
)
@options.scope_option
@options.filter_options
@click.option(
    "--tz", metavar="ZONE", help="Count days in this zone, such as UTC, Asia/Tokyo or +05:30."
)
@options.limit_option
@options.json_option
@options.store_option
def command(by: By, tz: str | None, limit: int | None, as_json: bool, **filters: Any) -> None:
    """Add up tokens and their cost, by day, model, scope or run.

    It covers every run, unless you name one.

    \b
    Examples:
      afterlog cost --since last-week
      afterlog cost --by model --scope my-project
      afterlog cost --by run --limit 5 --json
    """
    store = options.open_store()
    capped = limit is None and not as_json
    cost, rows = store.iter_cost(by, tz=tz, limit=_SHOWN if capped else limit, **filters)
    if not (cost.total.calls or cost.total.duplicate_calls or cost.total.calls_without_usage):
        match = " match" if any(filters.values()) else ""
        output.note(f"No model calls{match} in {store.location}.")
    elif as_json:
        output.print_json(map(cost.json_row, rows))
    else:
        cost.rows = list(rows)
        output.print_view(cost_view(cost))
        if capped and cost.omitted:
            output.note(f"For every row, add: --limit {len(cost.rows) + cost.omitted}")
