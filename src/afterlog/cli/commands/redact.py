import getpass
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

import click

from afterlog.cli import options, output
from afterlog.cli.confirming import NO_ONE_TO_ASK, ask, dry_run_option, from_option, yes_option
from afterlog.model.errors import UsageError
from afterlog.render.maintenance import redaction_view
from afterlog.render.text import render

SECTION = "Keep"


@click.command("redact")
@click.option(
    "--stdin", "from_stdin", is_flag=True, help="Also mask each line of standard input, anywhere."
)
@yes_option
@dry_run_option
@from_option
@options.json_option
@options.store_option
def command(
    from_stdin: bool, yes: bool, dry_run: bool, database: str | None, as_json: bool
) -> None:
    """Mask the secrets in all that is stored, by today's rules.

    A secret that no rule knows can be given with --stdin, which keeps it out of the shell's
    history. Later imports mask it too.

    \b
    Examples:
      afterlog redact --dry-run
      afterlog redact --stdin
      afterlog redact --stdin --yes < leaked.txt
    """
    asks = not (yes or dry_run)
    if asks and from_stdin and not sys.stdin.isatty():
        raise UsageError(NO_ONE_TO_ASK)
    secrets = _read_secrets() if from_stdin else []
    store = options.open_store()
    if asks:
        plan = store.redact(secrets, database=database, dry_run=True)
        for line in render(redaction_view(plan), None, False):
            output.note(line)
        ask("Redact for good?")
    redaction = store.redact(secrets, database=database, dry_run=dry_run)
    output.print_result(as_json, [redaction], redaction_view(redaction))
    sys.exit(1 if redaction.kept else 0)


def _read_secrets() -> list[str]:
    if sys.stdin.isatty():
        lines = list(iter(lambda: getpass.getpass("Secret (or Enter, if that is all): "), ""))
    else:
        data = sys.stdin.buffer.read()
        try:
            text = data.decode(
                "utf-16" if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else "utf-8-sig"
            )
        except UnicodeError:
            raise UsageError("Standard input is not UTF-8 text. Save it as UTF-8.") from None
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if not any(map(str.strip, lines)):
        raise UsageError("Standard input holds no secret. Give one on each line.")
    return lines
