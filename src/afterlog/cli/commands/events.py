from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from afterlog.cli import completion, options, output
from afterlog.operations.reading.events import EventsRequest, iter_events
from afterlog.render.events import compact_lines, logfmt_lines

SECTION = "Read"
_NARROW = 110


@click.command("events")
@options.run_argument
@click.option(
    "--type",
    metavar="GLOB",
    multiple=True,
    callback=lambda _, __, globs: ",".join(globs) if globs else None,
    shell_complete=completion.event_types,
    help="Only these types. Repeat, or use commas.",
)
@options.request_options(EventsRequest, omit=["type"])
@click.option("--follow", "-f", is_flag=True, help="Wait for new records, after the last 10.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["compact", "logfmt", "json"], case_sensitive=False),
    default="compact",
    help="How to print each record.",
)
@options.json_option
@options.store_option
def command(request: EventsRequest, follow: bool, output_format: str, as_json: bool) -> None:
    """List records in time order, or follow them live.

    \b
    Examples:
      afterlog events --type 'guard.*' --since 2h
      afterlog events --follow
    """
    store = options.open_store()
    as_json = as_json or output_format == "json"
    if follow and request.tail is None and not (as_json or request.filters.get("since")):
        request = replace(request, tail=10)
    printed = 0

    def counted(record: dict[str, Any]) -> dict[str, Any]:
        nonlocal printed
        printed += 1
        return record

    records = map(counted, store.call(partial(iter_events, follow=follow), request))
    try:
        if as_json:
            output.print_json(records, live=follow)
        elif output_format == "logfmt":
            output.print_view(logfmt_lines(records), live=follow)
        else:
            narrow = output.width() < _NARROW
            output.print_view(compact_lines(records, store.catalog, narrow=narrow), live=follow)
    except KeyboardInterrupt:
        if not follow:
            raise
    if not (printed or follow or request.tail == 0):
        advice = "" if request.type is None else " A type takes a glob, as in: --type 'guard.*'"
        output.note(f"No records match in {store.location}.{advice}")
