import sys
from typing import Any

import click

from afterlog.cli import options, output
from afterlog.render.check import checking_view

SECTION = "Explain"


@click.command("check")
@options.run_argument
@options.scope_option
@options.filter_options
@options.json_option
@options.store_option
def command(run: str | None, as_json: bool, **filters: Any) -> None:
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
    checking = options.open_store().iter_check(run, **filters)
    if as_json:
        verdicts = (verdict for part in checking for verdict in part.verdicts)
        output.print_json(map(output.with_runnable_command, verdicts))
        if not (checking.passed or checking.first_failure):
            output.note("No rule applied, so nothing was checked.")
    else:
        output.print_view(checking_view(checking))
    sys.exit(0 if checking.passed else 1)
