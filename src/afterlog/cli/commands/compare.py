import click
from msgspec.structs import replace

from afterlog.cli import options, output
from afterlog.operations.reading.compare import CompareRequest, compare
from afterlog.render.compare import compare_view

SECTION = "Explain"
_DEFAULT_GROUPS = 5


@click.command("compare")
@click.option(
    "--by",
    metavar="LABEL",
    required=True,
    help="The label whose values are the groups, or name, model or agent.",
)
@options.request_options(CompareRequest)
@options.json_option
@options.store_option
def command(request: CompareRequest, as_json: bool) -> None:
    """Put groups of runs side by side, and say what could be chance.

    It gives errors, cost, tokens, time, scores, symptoms and causes of failure. Each difference
    from the baseline has a 95% interval. Runs without the label are left out.

    \b
    Examples:
      afterlog compare --by prompt
      afterlog compare --by model --since last-week --where user=u1
      afterlog compare --by branch --baseline main --json
    """
    if request.limit is None and not as_json:
        request = replace(request, limit=_DEFAULT_GROUPS)
    comparison = options.open_store().call(compare, request)
    output.print_result(as_json, comparison.groups, compare_view(comparison))
