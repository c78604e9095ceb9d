import sys

import click

from afterlog.cli import options, output
from afterlog.render.maintenance import verification_view

SECTION = "Keep"


@click.command("verify")
@click.argument("file", required=False, type=click.Path(readable=False))
@click.option("--seal", is_flag=True, help="Seal what is there now, and print a digest to keep.")
@click.option("--digest", metavar="D", help="Fail unless the seal with this digest is still there.")
@options.json_option
@options.store_option
def command(file: str | None, seal: bool, digest: str | None, as_json: bool) -> None:
    """Seal the files, or check that what was sealed has not changed.

    FILE is one .ndjson file, in a store or copied out with its .content file.

    \b
    Examples:
      afterlog verify --seal
      afterlog verify
      afterlog verify --digest "$(cat digest.txt)"
    """
    store = options.open_store()
    result = store.verify(file, seal=seal, digest=digest)
    rows = [pair.as_json() | {"batch": result.digest} for pair in result.pairs]
    output.print_result(as_json, rows, verification_view(result))
    if as_json and result.problem:
        output.note(result.problem)
    if not result.pairs:
        output.note(f"There are no files in {store.location}.")
    sys.exit(0 if result.ok else 1)
