import click

from afterlog.cli import completion, options, output
from afterlog.model.ids import short_id

SECTION = "Record"


# Unknown options are let through, so that a negative value is not taken for one.
@click.command("score", context_settings={"ignore_unknown_options": True})
@click.argument("run", shell_complete=completion.runs)
@click.argument("name")
@click.argument("value", type=float)
@click.option("--comment", metavar="TEXT", help="Why, in words.")
@options.json_option
@options.store_option
def command(run: str, name: str, value: float, comment: str | None, as_json: bool) -> None:
    """Add a number to a run, such as a user's feedback.

    It can be added at any time, and does not make the run longer. The latest of a name counts.

    \b
    Examples:
      afterlog score latest helpful 1
      afterlog score 4bf92f35 quality 0.4 --comment "missed the second question"
    """
    event = options.open_store().score(run, name, value, comment)
    if as_json:
        output.print_json([event])
    else:
        output.note(f"Run {short_id(event.run or '')}: {event.data['name']} = {value:g}")
