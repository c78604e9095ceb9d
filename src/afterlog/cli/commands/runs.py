from itertools import chain, islice
from typing import Any, get_args

import click

from afterlog.cli import options, output
from afterlog.model.records import Status
from afterlog.render.runs import runs_table

SECTION = "Read"
_SHOWN = 30


@click.command("runs")
@options.scope_option
@click.option(
    "--status", type=click.Choice(get_args(Status), case_sensitive=False), help="Only this status."
)
@options.filter_options
@options.limit_option
@options.json_option
@options.store_option
def command(limit: int | None, as_json: bool, **filters: Any) -> None:
    """List runs, newest first.

    \b
    Examples:
      afterlog runs --status error --since yesterday
      afterlog runs --scope my-project --json
    """
    store = options.open_store()
    capped = limit is None and not as_json
    if as_json and limit is None:
        found = store.iter_runs(**filters)
        runs = list(islice(found, 1))
        output.print_json(chain(runs, found))
    else:
        runs = store.runs(limit=_SHOWN + 1 if capped else limit, **filters)
        listed = runs[:_SHOWN] if capped else runs
        output.print_result(as_json, listed, [] if as_json else [runs_table(listed)])
    if capped and len(runs) > _SHOWN:
        output.note(f"These are the newest {_SHOWN}. For more, add: --limit 200")
    elif not runs and limit != 0 and any(filters.values()):
        output.note(f"No runs match in {store.location}.")
    elif not runs and limit != 0:
        output.note(
            f"No runs in {store.location} yet. Try `afterlog import`, or `afterlog run -- COMMAND`."
        )
