import os

import click

from afterlog.cli import completion, options, output
from afterlog.config.settings import Settings, is_url
from afterlog.model.errors import missing_extra
from afterlog.model.tree import REPLAY_OF

SECTION = "Record"

_NOT_STARTED = (126, 127)


@click.command("replay")
@click.argument("source", metavar="RUN|FILE", shell_complete=completion.runs)
@click.option(
    "--strict",
    is_flag=True,
    help="Also stop at a changed system prompt, tool list, parameter or tool result.",
)
@click.option(
    "--live-from",
    metavar="N",
    type=click.IntRange(min=1),
    help="Replay the calls before the Nth, and ask the model from that one on.",
)
@click.option("--model", metavar="M", help="The model for the live calls.")
@click.option("--list", "lists", is_flag=True, help="Only list the calls, with their numbers.")
@options.store_option
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(
    source: str,
    argv: tuple[str, ...],
    strict: bool,
    live_from: int | None,
    model: str | None,
    lists: bool,
) -> None:
    """Run a command, and answer its model calls from a recorded run.

    It needs no network and no key. The command's tools really run. If it departs from the
    recording, the replay stops at that call, shows the changed words and exits with 1. Otherwise it
    exits as the command did.

    \b
    Examples:
      afterlog replay 3fa9 -- python agent.py
      afterlog replay run.ndjson --strict -- npm run agent
      afterlog replay 3fa9 --list
      afterlog replay 3fa9 --live-from 7 --model claude-opus-4-5 -- claude -p "Fix the test"
    """
    from afterlog.recording.command.process import exit_like
    from afterlog.recording.command.wrap import wrap
    from afterlog.replaying.player import Options, Player
    from afterlog.replaying.recording import load_recording
    from afterlog.replaying.report import calls_view, end_view, start_view

    if lists == bool(argv):
        raise click.UsageError(
            "Give the command after `--`, or else --list. A replay never takes it from the run."
        )
    store = options.store_path()
    settings = Settings.load(store)
    recording = load_recording(source, settings)
    if lists:
        output.print_view(calls_view(recording))
        return
    try:
        from afterlog.replaying.command import Replay
    except ImportError:
        raise missing_extra("capture") from None
    if settings.run == recording.run.id:  # a replay must not add to its own recording
        for name in ("AFTERLOG_RUN", "TRACEPARENT"):
            os.environ.pop(name, None)
    folder = recording.folder(of_command=True)
    player = Player(recording, Options(strict, live_from, model), settings.privacy(), folder)
    output.note_view(start_view(recording, folder, live_from, "Tools"))
    result = wrap(
        list(argv),
        labels={REPLAY_OF: recording.run.id},
        store=None if is_url(store) else store,
        interposer=Replay(player),
    )
    if result.delivered:
        click.echo("\n" * result.mid_line, err=True, nl=False)
        if result.code and (result.code in _NOT_STARTED or not player.outcome.departure):
            output.note(f"afterlog: {result.name} failed: {result.reason}")
        output.note_view(end_view(player.outcome, "--live-from {}"))
    exit_like(1 if player.outcome.departure and result.code >= 0 else result.code)
