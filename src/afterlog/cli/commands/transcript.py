import sys

import click

from afterlog.cli import options, output
from afterlog.model.ids import short_id
from afterlog.operations.reading.transcript import TranscriptRequest, transcript
from afterlog.render.transcript import transcript_view
from afterlog.render.transcript_markdown import markdown_lines

SECTION = "Read"


@click.command("transcript")
@options.run_argument
@options.request_options(TranscriptRequest)
@options.json_option
@options.store_option
def command(request: TranscriptRequest, as_json: bool) -> None:
    """Read a run as a conversation.

    Prompts and replies are whole, a tool call is a line, edits are diffs and sub-agents are folded.
    A terminal gets a pager, and a pipe gets Markdown.

    \b
    Examples:
      afterlog transcript --prompts
      afterlog transcript 3f2a --turn 2 --all
      afterlog transcript > session.md
    """
    result = options.open_store().call(transcript, request)
    if as_json:
        output.print_json(result.messages)
    elif sys.stdout.isatty():
        output.page_view(transcript_view(result))
    else:
        output.print_bytes(f"{line}\n".encode() for line in markdown_lines(result))
    if not result.messages:
        run = short_id(result.run.id)
        what = "prompts" if request.prompts else "conversation"
        output.note(f"Run {run} has no {what}. For its steps: afterlog show {run}")
