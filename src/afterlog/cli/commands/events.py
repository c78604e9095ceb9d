from contextlib import suppress
from typing import Any

import click

from afterlog.cli import completion, options, output
from afterlog.render.events import compact_lines, logfmt_lines

SECTION = "Read"
_NARROW = 110


@click.command("events")
@options.run_argument
@options.scope_option
@click.option(
    "--type",
    "types",
    metavar="GLOB",
    multiple=True,
    shell_complete=completion.event_types,
    help="Only these types. Repeat, or use commas.",
)
@click.option("--source", metavar="GLOB", help="Only records from this script or file.")
@options.filter_options
@click.option(
    "--tail", "--limit", metavar="N", type=click.IntRange(min=0), help="Only the last so many."
)
@click.option("--follow", "-f", is_flag=True, help="Wait for new records, after the last 10.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["compact", "logfmt", "json"], case_sensitive=False),
    default="compact",
    help="How to print each record.",
)
@options.json_option
@options.store_option
def command(
    run: str | None,
    types: tuple[str, ...],
    tail: int | None,
    follow: bool,
    form: str,
    as_json: bool,
    **filters: Any,
) -> None:
    """List records in time order, or follow them live.

    \b
    Examples:
      afterlog events --type 'guard.*' --since 2h
      afterlog events --follow
    """
    store = options.open_store()
    as_json = as_json or form == "json"
    if follow and tail is None and not (as_json or filters["since"]):
        tail = 10
    records = store.events(
        run=run,
        types=[glob.strip() for globs in types for glob in globs.split(",")],
        tail=tail,
        follow=follow,
        **filters,
    )
    printed = 0

    def counted(record: dict[str, Any]) -> dict[str, Any]:
        nonlocal printed
        printed += 1
        return record

    records = map(counted, records)
    with suppress(*[KeyboardInterrupt] if follow else []):
        if as_json:
            output.print_json(records, live=follow)
        elif form == "logfmt":
            output.print_view(logfmt_lines(records), live=follow)
        else:
            narrow = output.width() < _NARROW
            lines = compact_lines(records, store.catalog, narrow=narrow)
            output.print_view(lines, live=follow)
    if not (printed or follow or tail == 0):
        globs = " A type takes a glob, as in: --type 'guard.*'" if types else ""
        output.note(f"No records match in {store.location}.{globs}")
