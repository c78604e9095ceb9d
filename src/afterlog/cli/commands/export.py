from pathlib import Path
from typing import Literal, get_args

import click

from afterlog.cli import options, output
from afterlog.model.errors import AfterlogError
from afterlog.model.ids import short_id
from afterlog.operations.export import ExportFormat
from afterlog.storage.paths import TRACES, private_opener

SECTION = "Share"


@click.command("export")
@options.run_argument
@click.option(
    "--format",
    "file_format",
    type=click.Choice([*get_args(ExportFormat), "html"], case_sensitive=False),
    default="ndjson",
    show_default=True,
    help="ndjson for another afterlog store, otlp for any tracing back end, html for a browser.",
)
@click.option(
    "-o",
    "--output",
    "file",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write to this file, in place of standard output.",
)
@options.store_option
def command(
    run: str | None, file_format: ExportFormat | Literal["html"], file: Path | None
) -> None:
    """Write one run, with all its content, as one file.

    \b
    Examples:
      afterlog export 3fa9 -o run.ndjson
      afterlog export --format otlp -o run.json
      afterlog export --format html -o run.html
    """
    store = options.open_store()
    exported = store.run(run)
    if file_format == "html":
        from afterlog.web.standalone import standalone

        pieces = iter([standalone(store, exported.id)])
    else:
        pieces = store.export(exported.id, format=file_format)
    if file is None or str(file) == "-":
        output.print_encoded_json(pieces)
        return
    if file.resolve().is_relative_to((store.settings.store / TRACES).resolve()):
        raise AfterlogError(f"{file} is among the store's own files. Choose another place.")
    try:
        with open(file, "wb", opener=private_opener) as out:
            out.writelines(pieces)
    except OSError as error:
        raise AfterlogError(f"Cannot write {file}: {error.strerror}.") from None
    output.note(f"Wrote run {short_id(exported.id)} to {file}.")
