import sys

import click

from afterlog.cli import completion, options, output
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.operations.store import Store
from afterlog.render import units
from afterlog.render.artifacts import artifacts_table, indented
from afterlog.render.text import Paragraph

SECTION = "Read"


@click.command("artifact")
@options.run_argument
@click.argument("name", required=False, shell_complete=completion.artifacts)
@click.option(
    "--span", metavar="ID", shell_complete=completion.spans, help="Only in this span, or under it."
)
@click.option("--attempt", metavar="N", type=click.IntRange(min=1), help="Only in this attempt.")
@options.limit_option
@options.json_option
@options.store_option
def command(
    run: str | None,
    name: str | None,
    span: str | None,
    attempt: int | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """List a run's artifacts, or print one.

    Of several artifacts with one name, the last is printed. A pipe or a file gets its exact bytes.

    \b
    Examples:
      afterlog artifact 3f2a
      afterlog artifact brief.md
      afterlog artifact 3f2a brief.md --attempt 2
      afterlog artifact 3f2a frame.png > frame.png
    """
    store = options.open_store()
    if run is not None and name is None and _names_an_artifact(store, run):
        run, name = None, run
    if name is not None:
        content = store.artifact(run, name, span=span, attempt=attempt)
        if as_json:
            output.print_json([{"name": name, "content": content}])
        else:
            _print_content(name, content)
        return
    found = store.artifacts(run, span=span, attempt=attempt)
    output.print_result(as_json, found[:limit], [artifacts_table(found[:limit])])
    if not found:
        output.note(f"No artifacts there, in {store.location}.")


def _names_an_artifact(store: Store, word: str) -> bool:
    """Whether a lone word is no run, but an artifact of the latest."""
    try:
        store.run(word)
    except NotFoundError:
        return any(one.name == word for one in store.artifacts())
    return False


def _print_content(name: str, content: object) -> None:
    if not isinstance(content, str | bytes):
        content = indented(content) + "\n"
    if not sys.stdout.isatty():
        output.print_bytes([content.encode() if isinstance(content, str) else content])
    elif isinstance(content, str):
        output.print_view([Paragraph(content)])
    else:
        size = units.size(len(content))
        raise UsageError(f"{name} is {size} of binary data. Send it to a file with `> FILE`.")
