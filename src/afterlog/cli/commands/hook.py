import click

from afterlog.cli import options
from afterlog.importing.hooks import run_quietly
from afterlog.model.times import now

SECTION = "Record"


@click.command("hook", context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.argument("agent", required=False)
@options.store_option
def command(agent: str | None) -> None:
    """Record one payload from a coding agent's hook.

    Agents run this; `afterlog hooks install` sets that up. It reads the payload on standard input,
    prints nothing and always exits 0. To see why a payload was not recorded, set AFTERLOG_DEBUG=1.

    \b
    Example:
      afterlog hook claude-code < payload.json
    """
    run_quietly(agent, now(), options.store_path())
