import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from afterlog.cli import completion, options, output
from afterlog.model.errors import NotFoundError
from afterlog.render.imports import import_summary, problem_lines, progress_line

if TYPE_CHECKING:
    from afterlog.importing.result import ImportResult, Problem

SECTION = "Record"
_REDRAW_SECONDS = 0.1


@click.command("import")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(readable=False))
@click.option("--watch", is_flag=True, help="Keep importing as the files change, until Ctrl-C.")
@click.option(
    "--again", is_flag=True, help="Read from the start: restore what was deleted, lost or edited."
)
@click.option(
    "--scope",
    metavar="S",
    shell_complete=completion.scopes,
    help="Put the runs in this scope, not their project's.",
)
@options.json_option
@options.store_option
def command(
    paths: tuple[str, ...], watch: bool, again: bool, scope: str | None, as_json: bool
) -> None:
    """Import coding agents' sessions, logs and traces.

    With no PATH, it finds the sessions of Claude Code, Codex, Gemini CLI, OpenCode, Copilot CLI,
    pi and Qwen Code. A file's format is told from its content. Only what is new is read, so it is
    safe to repeat or interrupt.

    \b
    Examples:
      afterlog import
      afterlog import --watch
      afterlog import ~/Downloads/session.jsonl traces/
    """
    store = options.open_store()
    on_progress = _Progress() if sys.stderr.isatty() else None
    reported: set[Problem] = set()

    def report(result: "ImportResult") -> None:
        for line in problem_lines(
            problem for problem in result.problems if problem not in reported
        ):
            output.note(f"afterlog: {line}")
        reported.update(result.problems)
        if as_json:
            output.print_json([result])
        elif result.found_any:
            output.print_view(import_summary(result, store.location))

    if watch and again:
        report(store.import_files(*paths, scope=scope, again=True, on_progress=on_progress))
    if watch:
        results = store.watch_files(*paths, scope=scope, on_progress=on_progress)
        with suppress(KeyboardInterrupt):
            report(next(results))
            output.note("Watching for changes. Ctrl-C stops it.")
            for result in results:
                if result.runs or not reported.issuperset(result.problems):
                    result.unchanged = result.elsewhere = 0
                    report(result)
        return
    result = store.import_files(*paths, scope=scope, again=again, on_progress=on_progress)
    report(result)
    if any(problem.fatal for problem in result.problems):
        sys.exit(1)
    if paths and not result.found_any:
        raise NotFoundError(f"There is nothing that afterlog can import in {', '.join(paths)}.")
    if not result.found_any:
        from afterlog.importing.find import agent_folders

        folders = ", ".join(map(str, agent_folders()))
        output.note(f"No transcripts in {folders}. Name others with: afterlog import PATH")


class _Progress:
    """One line that is redrawn, and gone at the end. A quick import shows none."""

    def __init__(self) -> None:
        self._next: float | None = None

    def __call__(self, done: int, total: int) -> None:
        now = time.monotonic()
        if done >= total:
            self._next = None
            click.echo("\r\x1b[K", nl=False, err=True)
        elif now >= (self._next or now):
            if self._next:
                click.echo(f"\r\x1b[K{progress_line(done, total)}", nl=False, err=True)
            self._next = now + _REDRAW_SECONDS
