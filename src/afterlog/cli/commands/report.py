import click
from msgspec.structs import replace

from afterlog.cli import options, output
from afterlog.operations.reading.report import (
    ReportRequest,
    RulesRequest,
    ScopesRequest,
    report,
    report_rules,
    report_scopes,
)
from afterlog.render.report import ROWS, report_view, rules_view, scopes_table

SECTION = "Explain"


@click.command("report")
@options.run_argument
@click.option("--scopes", is_flag=True, help="A row for each scope, over the last 30 days.")
@click.option("--rules", is_flag=True, help="A row for each rule: fired, fixed, came back.")
@options.request_options(ReportRequest)
@options.json_option
@options.store_option
def command(request: ReportRequest, scopes: bool, rules: bool, as_json: bool) -> None:
    """Say where the time went, what failed, and whether attempts converge.

    With --since or --until and no --scope, the report covers the runs of every scope. Of many
    runs, --json lists 100 series and the latest 100 attempts of each, unless you give --limit.

    \b
    Examples:
      afterlog report
      afterlog report --scope my-film --since last-week
      afterlog report --scopes
      afterlog report --rules --json
    """
    filters, limit = request.filters, request.limit
    if request.run is not None and (scopes or rules or filters.keys() - {"agent"}):
        raise click.UsageError("RUN is one run. Leave it out to report on a scope or a period.")
    if scopes and (rules or "scope" in filters):
        raise click.UsageError("--scopes lists every scope. Use it without --scope and --rules.")
    store = options.open_store()
    if scopes:
        rows = store.call(report_scopes, ScopesRequest(filters=filters)).scopes
        output.print_result(as_json, rows[:limit], [scopes_table(rows[:limit])])
        if not rows:
            output.note(f"No runs in that period in {store.location}. Try a longer --since.")
    elif rules:
        all_rules = store.call(report_rules, RulesRequest(filters=filters)).rules
        output.print_result(as_json, all_rules[:limit], rules_view(all_rules, limit))
        if not any(rule.fired for rule in all_rules):
            output.note(f"No findings match in {store.location}.")
    else:
        limit = ROWS if limit is None and not as_json else limit
        result = store.call(report, replace(request, limit=limit))
        if result.runs:
            output.print_result(as_json, [result], report_view(result, limit))
        else:
            output.note(f"No runs match in {store.location}. See: afterlog runs")
