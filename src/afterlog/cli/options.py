"""The options that mean the same in every command."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING

import click

from afterlog.cli import completion
from afterlog.config.settings import is_url
from afterlog.model.errors import UsageError

if TYPE_CHECKING:
    from afterlog.operations.store import Store


def _remember_store(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta["afterlog.storage"] = value


store_option = click.option(
    "--store",
    metavar="PATH|URL",
    type=click.Path(readable=False),
    expose_value=False,
    callback=_remember_store,
    help="The store to use, in place of AFTERLOG_DIR, the nearest .afterlog/ or your own.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON object a line.")
scope_option = click.option(
    "--scope", metavar="S", shell_complete=completion.scopes, help="Only this scope."
)
agent_option = click.option(
    "--agent",
    metavar="TAG",
    shell_complete=completion.agents,
    help="Only runs with this agent tag.",
)
host_option = click.option("--host", metavar="NAME", help="Only runs recorded on this host.")
since_option = click.option(
    "--since", metavar="WHEN", help="From this time: 2h, 3d, yesterday, last-week or a date."
)
until_option = click.option("--until", metavar="WHEN", help="Before this time.")
limit_option = click.option(
    "--limit", metavar="N", type=click.IntRange(min=0), help="At most this many."
)


def filter_options(function: Callable[..., None]) -> Callable[..., None]:
    return agent_option(host_option(since_option(until_option(function))))


def run_argument(function: Callable[..., None]) -> Callable[..., None]:
    """RUN, which may also be spelled as the `--run RUN` of `search`."""

    @wraps(function)
    def with_one_run(run: str | None, run_option: str | None, **others: object) -> None:
        if None not in (run, run_option):  # then the first word is the command's next argument
            free = next((key for key in ("name", "other") if others.get(key, "") is None), None)
            if free is None:
                raise click.UsageError("Give the run once: as RUN, or with --run.")
            others[free] = run
        function(run=run if run_option is None else run_option, **others)

    argument = click.argument("run", required=False, shell_complete=completion.runs)
    option = click.option(
        "--run",
        "run_option",
        metavar="RUN",
        shell_complete=completion.runs,
        help="The same as RUN.",
    )
    return argument(option(with_one_run))


def store_path() -> str | None:
    """What `--store` said, before or after the command."""
    ctx = click.get_current_context(silent=True)
    path: str | None = ctx.meta.get("afterlog.storage") if ctx else None
    return path


def store_folder() -> str | None:
    """As `store_path`, for a command that records."""
    if is_url(path := store_path()):
        raise UsageError("Recording is local. Give --store a folder, then: afterlog push URL")
    return path


def open_store() -> "Store":
    from afterlog.operations.store import Store

    ctx = click.get_current_context()
    store = ctx.with_resource(Store(store_path()))
    ctx.call_on_close(lambda: _note_skipped(store.skipped))
    return store


def _note_skipped(files: dict[str, int]) -> None:
    if not files:
        return
    from afterlog.cli.output import note
    from afterlog.render.units import plural

    lines = plural(sum(files.values()), "unreadable line")
    place = plural(len(files), "file") if len(files) > 1 else f"traces/{next(iter(files))}"
    note(f"Skipped {lines} in {place}, so this may be incomplete. See: afterlog doctor")
