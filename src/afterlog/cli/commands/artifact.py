import sys

import click
from msgspec.structs import replace

from afterlog.cli import completion, options, output
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.operations.reading.artifact import ArtifactContent, ArtifactRequest, artifact
from afterlog.operations.store import Store
from afterlog.render import units
from afterlog.render.artifacts import artifacts_table, indented_json
from afterlog.render.text import Paragraph

SECTION = "Read"


@click.command("artifact")
@options.run_argument
@click.argument("name", required=False, shell_complete=completion.artifacts)
@options.request_options(ArtifactRequest, omit=["name"])
@options.json_option
@options.store_option
def command(request: ArtifactRequest, as_json: bool) -> None:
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
    if request.run is not None and request.name is None and _names_an_artifact(store, request.run):
        request = replace(request, run=None, name=request.run)
    result = store.call(artifact, request)
    if not isinstance(result, ArtifactContent):
        output.print_result(as_json, result.artifacts, [artifacts_table(result.artifacts)])
        if not result.artifacts and request.limit != 0:
            output.note(f"No artifacts there, in {store.location}.")
    elif as_json:
        output.print_json([result])
    else:
        _print_content(result.name, result.content)


def _names_an_artifact(store: Store, word: str) -> bool:
    """Return whether a lone argument is not a run, but an artifact of the latest run."""
    try:
        store.run(word)
    except NotFoundError:
        return any(entry.name == word for entry in store.artifacts())
    return False


def _print_content(name: str, content: object) -> None:
    if not isinstance(content, str | bytes):
        content = indented_json(content) + "\n"
    if not sys.stdout.isatty():
        output.print_bytes([content.encode() if isinstance(content, str) else content])
    elif isinstance(content, str):
        output.print_view([Paragraph(content)])
    else:
        size = units.size(len(content))
        raise UsageError(f"{name} is {size} of binary data. Send it to a file with `> FILE`.")
