import click

from afterlog.cli import options, output
from afterlog.model.errors import UsageError

SECTION = "Share"


@click.command("serve")
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(0, 65535),
    default=4318,
    help="The port: 4318, where OTLP exporters look, unless given. "
    "0 takes the one that this store last had, or any free one.",
)
@click.option(
    "--token",
    metavar="T",
    envvar="AFTERLOG_TOKEN",
    help="The token that readers need, in place of AFTERLOG_TOKEN or the one kept for this store.",
)
@click.option(
    "--new-token",
    is_flag=True,
    help="Replace the token that is kept for this store, which locks out whoever has it.",
)
@click.option(
    "--host",
    metavar="H",
    default="localhost",
    help="The address to listen on. On any but loopback, writing needs the token too.",
)
@click.option(
    "--allow-host",
    "hosts",
    metavar="NAME",
    multiple=True,
    help="Also answer to this name, such as a proxy's. Writing then needs the token too.",
)
@click.option("--no-open", is_flag=True, help="Do not open a browser.")
@options.store_option
def command(
    port: int, token: str | None, new_token: bool, host: str, hosts: tuple[str, ...], no_open: bool
) -> None:
    """Open the viewer, and serve the HTTP API and an OTLP receiver.

    It prints the viewer's URL, and runs until it is interrupted.

    \b
    Examples:
      afterlog serve
      afterlog serve --port 8080 --no-open
    """
    from afterlog.web.server import Server

    if new_token and token is not None:
        raise UsageError("--new-token does not apply to a token from --token or AFTERLOG_TOKEN.")
    store = options.open_store()
    server = Server(store, host, port, token, hosts, renew=new_token)
    click.echo(server.url)
    output.note(f"Store: {store.location}")
    if not store.settings.remote:
        needs = "" if server.local else " (needs the token)"
        output.note(f"OTLP:  {server.origin}/v1/traces{needs}")
    if token is None:
        output.note("Token: kept for this store. Replace it with --new-token.")
    if not server.local:
        output.note("Other machines may reach this server, and it speaks plain HTTP.")
    output.note("Stop it with Ctrl-C.")
    if not no_open:
        server.open_browser()
    server.run_until_interrupted()
