import sys

import click

from afterlog.cli import options, output
from afterlog.operations.reading.check import CheckRequest, check_each
from afterlog.render.check import checking_view

SECTION = "Explain"


@click.command("check")
@options.run_argument
@options.request_options(CheckRequest)
@options.json_option
@options.store_option
def command(request: CheckRequest, as_json: bool) -> None:
    """Hold a finished run against the rules in afterlog.toml.

    It exits 1 if a rule is broken, or if there was nothing to check. With --scope or --since, it
    checks every run that fits. A rule looks like this:

    \b
      [[check]]
      after = { does = "edit" }
      must_follow = { does = "verify" }

    \b
    Examples:
      afterlog check
      afterlog check --scope my-project --since 1h
    """
    checking = options.open_store().call(check_each, request)
    if as_json:
        verdicts = (verdict for checked in checking for verdict in checked.verdicts)
        output.print_json(map(output.with_runnable_command, verdicts))
        if not (checking.passed or checking.first_failure):
            output.note("No rule applied, so nothing was checked.")
    else:
        output.print_view(checking_view(checking))
    sys.exit(0 if checking.passed else 1)
