from pathlib import Path
from typing import Literal, get_args

import click

from afterlog.cli import options, output
from afterlog.model.errors import AfterlogError
from afterlog.model.ids import short_id
from afterlog.operations.export import ExportFormat, export_contents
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
@click.option(
    "--no-content",
    is_flag=True,
    help="Leave out prompts, replies, arguments, results, artifacts and error messages.",
)
@options.store_option
def command(
    run: str | None,
    file_format: ExportFormat | Literal["html"],
    file: Path | None,
    no_content: bool,
) -> None:
    """Write one run as one file, with all its content unless you leave that out.

    \b
    Examples:
      afterlog export 3fa9 -o run.ndjson
      afterlog export --format otlp -o run.json
      afterlog export --format html -o run.html
      afterlog export --format html --no-content -o run.html
    """
    store = options.open_store()
    exported = store.run(run)
    if file_format == "html":
        from afterlog.web.standalone import standalone

        pieces = iter([standalone(store, exported.id, content=not no_content)])
    else:
        pieces = store.export(exported.id, format=file_format, content=not no_content)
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
    holds = store.call(export_contents, exported.id)
    listed = "; ".join(holds.always if no_content else holds.content)
    output.note(f"It holds {listed}." + ("" if no_content else " --no-content leaves these out."))
