import click

from afterlog.cli import options, output
from afterlog.operations.reading.context import ContextRequest, context
from afterlog.render.context import context_view

SECTION = "Explain"


@click.command("context")
@options.run_argument
@options.request_options(ContextRequest)
@options.json_option
@options.store_option
def command(request: ContextRequest, as_json: bool) -> None:
    """Say what filled the context window, and what each part cost.

    All that enters a conversation is paid for again in each later call. This charges every dollar
    to a prompt, a reply, a tool's result or the instructions, and finds the cache misses. With
    --scope, --since or --where, it ranks the sources of cost over every run that fits.

    \b
    Examples:
      afterlog context
      afterlog context --since 30d
    """
    store = options.open_store()
    report = store.call(context, request)
    output.print_result(as_json, [report], context_view(report, request.limit))
    if not report.runs:
        output.note(f"No runs match in {store.location}.")
