from functools import partial
from importlib.util import find_spec

import click

from afterlog.cli import options
from afterlog.model.errors import missing_extra

SECTION = "Share"


@click.command("mcp")
@click.option(
    "--allow-run",
    is_flag=True,
    help="Also let the agent run shell commands, and save commands and rules to afterlog.toml.",
)
@options.store_option
def command(allow_run: bool) -> None:
    """Let an agent read and annotate runs, over MCP on stdio.

    The agent starts this itself, once it has been added to its settings.

    \b
    Examples:
      claude mcp add -s user afterlog -- afterlog mcp
      codex mcp add afterlog -- afterlog mcp
      gemini mcp add -s user afterlog afterlog mcp
    """
    if not all(map(find_spec, ("mcp_types", "tomlkit"))):
        raise missing_extra("mcp")
    from afterlog.mcp.server import create_server, serve
    from afterlog.operations.store import Store

    serve(create_server(partial(Store, options.store_path()), allow_run=allow_run))
