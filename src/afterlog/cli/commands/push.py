import sys
from contextlib import suppress

import click

from afterlog.cli import options, output
from afterlog.config.settings import Settings
from afterlog.operations.push import PATIENCE_SECONDS
from afterlog.render.push import push_summary
from afterlog.render.units import duration

SECTION = "Share"


@click.command("push")
@click.argument("url")
@click.option("--follow", "-f", is_flag=True, help="Keep pushing as records arrive, until Ctrl-C.")
@click.option(
    "--patience",
    metavar="SECONDS",
    type=float,
    default=PATIENCE_SECONDS,
    show_default=True,
    help="How long to keep trying while the server is away. --follow never gives up.",
)
@options.json_option
@options.store_option
def command(url: str, follow: bool, patience: float, as_json: bool) -> None:
    """Send what is new to ClickHouse, or to an OTLP receiver.

    It is safe to repeat or interrupt. Credentials go in the URL, in CLICKHOUSE_USER and
    CLICKHOUSE_PASSWORD, or in OTEL_EXPORTER_OTLP_HEADERS.

    \b
    Examples:
      afterlog push clickhouse://db.example.com/afterlog --follow
      afterlog push chdb:///srv/afterlog
      afterlog push http://localhost:4318
    """
    from afterlog.operations.store import Store

    # With a URL in AFTERLOG_DIR, this is the folder that recording falls back to.
    folder = Settings.load(options.store_folder()).store
    store = click.get_current_context().with_resource(Store(folder))

    def on_wait(why: str, seconds: float) -> None:
        output.note(f"afterlog: {why} Trying again in {duration(seconds * 1000)}.")

    if not follow:
        pushed = store.push(url, patience=patience, on_wait=on_wait)
        output.print_result(as_json, [pushed], push_summary(pushed, store.location))
        sys.exit(1 if pushed.rejected else 0)
    with suppress(KeyboardInterrupt):
        for number, pushed in enumerate(store.keep_pushing(url, on_wait=on_wait)):
            if not number or pushed.records or pushed.content or pushed.spans or pushed.rejected:
                output.print_result(as_json, [pushed], push_summary(pushed, store.location))
            if not number:
                output.note("Watching for new records. Ctrl-C stops it.")
