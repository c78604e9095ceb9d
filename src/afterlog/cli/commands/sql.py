import sys
from itertools import chain, islice

import click
from msgspec.structs import replace

from afterlog.cli import options, output
from afterlog.index.base import RowStream
from afterlog.operations.reading.sql import SqlRequest, iter_sql, sql
from afterlog.render.sql import csv_lines, objects, rows_table

SECTION = "Read"
_DEFAULT_ROWS = 1000


@click.command("sql")
@click.argument("query")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
@options.request_options(SqlRequest)
@options.json_option
@options.store_option
def command(request: SqlRequest, as_csv: bool, as_json: bool) -> None:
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
    if request.query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
        request = replace(request, query=query)
    store = options.open_store()
    unlimited = request.limit is None
    if as_csv or as_json:
        result = store.call(iter_sql, request) if unlimited else store.call(sql, request)
        remaining = iter(result.rows)
        first = list(islice(remaining, 1))
        stream = RowStream(result.columns, chain(first, remaining))
        if as_json:
            output.print_json(objects(stream))
        else:
            output.print_bytes(line.encode() for line in csv_lines(stream))
    else:
        table = store.call(sql, replace(request, limit=_DEFAULT_ROWS) if unlimited else request)
        if first := table.rows[:1]:
            output.print_view([rows_table(table, output.width())])
        if unlimited and table.more:
            output.note(
                f"These are the first {_DEFAULT_ROWS:,} rows. For all, add --csv or --json."
            )
    if not first and request.limit != 0:
        output.note(f"No rows, in {store.location}.")
