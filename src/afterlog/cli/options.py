"""The options that commands share, and those that follow from an operation's request type."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

import click

from afterlog.cli import completion, output
from afterlog.config.settings import is_url
from afterlog.model.errors import UsageError

if TYPE_CHECKING:
    from afterlog.operations.declaration import Parameter, Request
    from afterlog.operations.store import Store

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _remember_store(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        ctx.meta["afterlog.store"] = value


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
limit_option = click.option(
    "--limit", metavar="N", type=click.IntRange(min=0), help="At most this many."
)


def request_options(request_type: "type[Request]", *, omit: Collection[str] = ()) -> _Decorator:
    """Give a command an option for each parameter of a request, and pass it the `request`.

    `run` and the required parameters are positional, so the command declares those itself, under
    the same names. So it does with any that it names in `omit`, unless it has no use for them.
    """
    parameters = list(request_type.parameters())

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def with_request(**arguments: Any) -> None:
            names = [parameter.name for parameter in parameters if parameter.name in arguments]
            values = {name: arguments.pop(name) for name in names}
            function(request=request_type.from_values(values), **arguments)

        for parameter in reversed(parameters):
            if not (parameter.required or parameter.name in ("run", *omit)):
                _option(parameter)(with_request)
        return with_request

    return decorate


def _option(parameter: "Parameter") -> _Decorator:
    name, help = parameter.name, parameter.help
    flags = [f"--{flag.replace('_', '-')}" for flag in (name, help.alias) if flag]
    settings: dict[str, Any] = {"help": help.text, "metavar": help.metavar}
    value_type = parameter.type
    if parameter.repeatable:
        (value_type,) = get_args(value_type)
        settings |= {"multiple": True, "callback": lambda _, __, values: list(values) or None}
    elif get_origin(value_type) is tuple:
        settings["nargs"] = len(get_args(value_type))
        value_type = get_args(value_type)[0]
    if value_type is bool:
        settings["is_flag"] = True
    elif get_origin(value_type) is Literal:
        settings["type"] = click.Choice(get_args(value_type), case_sensitive=False)
    elif help.minimum is not None:
        settings["type"] = click.IntRange(min=help.minimum)
    else:
        settings["type"] = value_type
    if parameter.default:
        settings |= {"default": parameter.default, "show_default": True}
    return click.option(*flags, name, shell_complete=completion.BY_PARAMETER.get(name), **settings)


def run_argument(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the argument RUN, which may also be written `--run RUN`, as in `search`."""

    @wraps(function)
    def with_one_run(run: str | None, run_option: str | None, **others: object) -> None:
        if None not in (run, run_option):  # then the first word is the command's next argument
            unset = [key for key in ("name", "other") if key in others and others[key] is None]
            if not unset:
                raise click.UsageError("Give the run once: as RUN, or with --run.")
            others[unset[0]] = run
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
    """Return the value of `--store`, whether it came before or after the command."""
    ctx = click.get_current_context(silent=True)
    path: str | None = ctx.meta.get("afterlog.store") if ctx else None
    return path


def store_folder() -> str | None:
    """Return `store_path` for a command that records. Raise UsageError if it is a URL."""
    if is_url(path := store_path()):
        raise UsageError("Recording is local. Give --store a folder, then: afterlog push URL")
    return path


def open_store() -> "Store":
    """Open the store until the command ends, and then report any unreadable lines."""
    from afterlog.operations.store import Store

    ctx = click.get_current_context()
    store = ctx.with_resource(Store(store_path()))
    ctx.call_on_close(lambda: _note_skipped(store.skipped))
    return store


def _note_skipped(files: dict[str, int]) -> None:
    if not files:
        return
    from afterlog.render.units import plural

    lines = plural(sum(files.values()), "unreadable line")
    place = plural(len(files), "file") if len(files) > 1 else f"traces/{next(iter(files))}"
    output.note(f"Skipped {lines} in {place}, so this may be incomplete. See: afterlog doctor")
