"""What the commands that destroy something share: their options, and asking first."""

import sys

import click

from afterlog.model.errors import UsageError

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what would be removed, and change nothing."
)
from_option = click.option(
    "--from", "database", metavar="URL", help="Also remove it from this ClickHouse database."
)

NO_ONE_TO_ASK = "Nothing was changed: there is no one to ask. Add --yes."


def ask(question: str) -> None:
    """Ask for confirmation, and return only if the answer is yes."""
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo(err=True)
        raise UsageError(NO_ONE_TO_ASK) from None
    if not agreed:
        raise click.Abort
