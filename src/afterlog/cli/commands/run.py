from typing import Any, get_args

import click

from afterlog.cli import completion, options
from afterlog.config.settings import Settings
from afterlog.model.errors import missing_extra
from afterlog.model.labels import parse_labels
from afterlog.model.records import Kind

SECTION = "Record"


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--capture", is_flag=True, help="Also record its model calls, through a local proxy.")
@click.option("--name", metavar="N", help="What to call it, in place of the program's name.")
@click.option("--stage", metavar="S", help="The stage of the work. Its children inherit it.")
@click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=lambda _, __, texts: parse_labels(texts),
    help="A label for the run. It can be given several times.",
)
@click.option(
    "--kind",
    type=click.Choice(get_args(Kind), case_sensitive=False),
    default="command",
    show_default=True,
    help="The kind of span.",
)
@click.option(
    "--scope",
    metavar="S",
    shell_complete=completion.scopes,
    help="The scope to record to, in place of the project's.",
)
@click.option("--kill-after", type=float, hidden=True, help="Seconds from a SIGTERM to SIGKILL.")
@options.store_option
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(argv: tuple[str, ...], capture: bool, **settings: Any) -> None:
    """Run a command and record it.

    The command's input, output, terminal, signals and exit status are as they would be without
    afterlog. It can add waits, findings, artifacts and facts by appending JSON lines to the file
    that $AFTERLOG_NOTES names.

    \b
    Examples:
      afterlog run -- make test
      afterlog run --name dev --stage draft -- npm run render
      afterlog run --label prompt=v2 -- python agent.py
      afterlog run --capture -- claude -p "Fix the failing test"
    """
    from afterlog.cli.wrapping import run

    store = options.store_folder()
    if capture and Settings.load(store).enabled:
        try:
            from afterlog.capture.command import Capture
        except ImportError:
            raise missing_extra("capture") from None
        settings["interposer"] = Capture()
    run(list(argv), store=store, **settings)
