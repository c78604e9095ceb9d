import sys

import click

from afterlog.cli import options, output
from afterlog.render.maintenance import health_view

SECTION = "Keep"


@click.command("doctor")
@options.scope_option
@options.limit_option
@options.json_option
@options.store_option
def command(scope: str | None, limit: int | None, as_json: bool) -> None:
    """Say what each scope holds and has lost, and check the settings.

    It exits 1 for a mistake in afterlog.toml, and never for what is in the traces.

    \b
    Example:
      afterlog doctor --scope my-project
    """
    health = options.open_store().doctor(scope=scope)
    output.print_result(as_json, health.scopes[:limit], health_view(health, limit))
    if as_json:
        for problem in health.problems:
            output.note(problem)
    if not health.scopes:
        named = "" if scope is None else f" under the scope {scope!r}"
        output.note(f"Nothing is recorded{named} in {health.store}.")
    sys.exit(1 if health.problems else 0)
