import sys
from itertools import chain, islice

import click

from afterlog.cli import options, output
from afterlog.index.base import RowStream
from afterlog.render.sql import csv_lines, objects, rows_table

SECTION = "Read"
_SHOWN = 1000


@click.command("sql")
@click.argument("query")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=float,
    default=10.0,
    show_default=True,
    help="Stop a query that runs for longer.",
)
@options.limit_option
@options.json_option
@options.store_option
def command(query: str, as_csv: bool, timeout: float, limit: int | None, as_json: bool) -> None:
    """Run a read-only SQL query on the views runs, spans and events.

    With - as the QUERY, it is read from standard input.

    \b
    Examples:
      afterlog sql "SELECT name, count(*) FROM spans WHERE status = 'error' GROUP BY name"
      afterlog sql "SELECT * FROM runs" --csv > runs.csv
      afterlog sql "SELECT name FROM pragma_table_info('spans')"
    """
    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    store = options.open_store()
    if not (as_csv or as_json):
        result = store.sql(query, seconds=timeout, limit=_SHOWN if limit is None else limit)
        if first := result.rows[:1]:
            output.print_view([rows_table(result, output.width())])
        if limit is None and result.more:
            output.note(f"These are the first {_SHOWN:,} rows. For all, add --csv or --json.")
    else:
        found = (
            store.iter_sql(query, seconds=timeout)
            if limit is None
            else store.sql(query, seconds=timeout, limit=limit)
        )
        first = list(islice(rest := iter(found.rows), 1))
        stream = RowStream(found.columns, chain(first, rest))
        if as_json:
            output.print_json(objects(stream))
        else:
            output.print_bytes(line.encode() for line in csv_lines(stream))
    if not first and limit != 0:
        output.note(f"No rows, in {store.location}.")
