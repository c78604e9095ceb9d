import click
import msgspec

from afterlog import Recorder
from afterlog.cli import completion, options
from afterlog.model.errors import UsageError

SECTION = "Record"
_EXAMPLE = "afterlog emit gate.approved gate=review"


@click.command("emit")
@click.argument("type", shell_complete=completion.event_types)
@click.argument("fields", metavar="[KEY=VALUE]...", nargs=-1)
@click.option(
    "--scope",
    metavar="S",
    shell_complete=completion.scopes,
    help="The scope to record to, in place of the project's.",
)
@options.store_option
def command(type: str, fields: tuple[str, ...], scope: str | None) -> None:
    """Record one event. A value is JSON if it parses, else text.

    Under `afterlog run`, the event belongs to that command.

    \b
    Examples:
      afterlog emit gate.approved gate=review by=ci
      afterlog emit retry round=2 limit=3 reason="lint failed"
    """
    if not type.strip() or "=" in type:
        raise UsageError(f"The event's type comes first, as in: {_EXAMPLE}")
    data = dict(map(_field, fields))
    Recorder(options.store_folder(), scope=scope).event(type, **data)


def _field(word: str) -> tuple[str, object]:
    key, equals, text = word.partition("=")
    if not (key and equals):
        raise UsageError(f"{word!r} is not KEY=VALUE. Write fields as in: {_EXAMPLE}")
    try:
        return key, msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return key, text
