"""The `afterlog` command. A subcommand's module is loaded only when it is used."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import click

from afterlog.cli import commands, output
from afterlog.cli.options import store_option
from afterlog.model.errors import AfterlogError, UsageError

_OWN_FLAGS = ("-h", "--help", "--version")
_SECTIONS = ("Record", "Read", "Explain", "Share", "Keep")


class _LazyGroup(click.Group):
    """Finds its commands in `cli/commands`, and imports each only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])
        names = (file.removesuffix(".py") for file in files if file.endswith(".py"))
        return sorted(name.rstrip("_") for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _module(cmd_name).command if cmd_name in self.list_commands(ctx) else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A command's options may come before it. With no command, they are those of `runs`."""
        position = 0
        while (
            position < len(args)
            and args[position].startswith("-")
            and args[position] not in _OWN_FLAGS
        ):
            position += 1 if "=" in args[position] or args[position] == "--json" else 2
        options = [word for word in args[:position] if word.startswith("-")]
        listing = any(not word.startswith("--store") for word in options)
        if position < len(args) and args[position] in self.list_commands(ctx):
            args = [args[position], *args[:position], *args[position + 1 :]]
        elif listing or (position >= len(args) and not ctx.resilient_parsing):
            args = ["runs", *args]
        with _reporting_errors(ctx):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.list_commands(ctx) and not ctx.resilient_parsing:
            import difflib

            similar = difflib.get_close_matches(args[0], self.list_commands(ctx), n=1)
            advice = f" Try {similar[0]!r}." if similar else ""
            ctx.fail(f"No such command {args[0]!r}.{advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        modules = {name: _module(name) for name in self.list_commands(ctx)}
        for section in _SECTIONS:
            rows = [
                (name.ljust(8), module.command.get_short_help_str(70))
                for name, module in modules.items()
                if section == module.SECTION
            ]
            if rows:
                with formatter.section(section):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _reporting_errors(ctx: click.Context) -> Iterator[None]:
    """Print an error from click or from an operation in one form, and exit with 2 or 1."""
    try:
        yield
    except BrokenPipeError:
        raise
    except click.UsageError as error:
        output.note(f"afterlog: {error.format_message()}")
        invoked = f"{ctx.command_path} {ctx.invoked_subcommand or ''}".strip()
        command = error.ctx.command_path if error.ctx else invoked
        click.echo(f"Usage and examples: {command} --help", err=True)
        sys.exit(2)
    except (AfterlogError, OSError) as error:
        output.note(f"afterlog: {error}")
        try:
            sys.stdout.flush()
        except OSError:  # or Python would try the unwritten output again at exit
            with suppress(OSError):
                sys.stdout.close()
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _module(name: str) -> ModuleType:
    return import_module(f"{commands.__name__}.{'import_' if name == 'import' else name}")


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@store_option
@click.version_option(package_name="afterlog", message="afterlog %(version)s")
def cli() -> None:
    """A flight recorder for AI agents. With no command, list the latest runs.

    \b
    Examples:
      afterlog import             read your coding agents' sessions
      afterlog run -- make test   record a command
      afterlog show               the latest run, step by step

    \b
    Tab completion, for bash, zsh or fish:
      eval "$(_AFTERLOG_COMPLETE=bash_source afterlog)"
    """
