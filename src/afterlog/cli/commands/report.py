from functools import partial

import click

from afterlog.cli import completion, options, output

SECTION = "Explain"


@click.command("report")
@options.run_argument
@click.option(
    "--scope",
    metavar="S",
    shell_complete=completion.scopes,
    help="All the runs of this scope, as one report.",
)
@click.option("--scopes", is_flag=True, help="A row for each scope, over the last 30 days.")
@click.option("--rules", is_flag=True, help="A row for each rule: fired, fixed, came back.")
@click.option(
    "--agent",
    metavar="TAG",
    shell_complete=completion.agents,
    help="Only the spans with this agent tag.",
)
@options.host_option
@options.since_option
@options.until_option
@click.option(
    "--limit", metavar="N", type=click.IntRange(min=0), help="At most this many rows in a table."
)
@options.json_option
@options.store_option
def command(
    run: str | None,
    scope: str | None,
    scopes: bool,
    rules: bool,
    agent: str | None,
    host: str | None,
    since: str | None,
    until: str | None,
    limit: int | None,
    as_json: bool,
) -> None:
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
    from afterlog.render import report as view
    from afterlog.render.report_attempts import rules_view

    show = partial(output.print_result, as_json)
    many = scopes or rules or any(given is not None for given in (scope, host, since, until))
    if run is not None and many:
        raise click.UsageError("RUN is one run. Leave it out to report on a scope or a period.")
    if scopes and (rules or scope is not None):
        raise click.UsageError("--scopes lists every scope. Use it without --scope and --rules.")
    store = options.open_store()
    if scopes:
        since = since or (None if until else "30d")
        rows = store.report_scopes(agent=agent, host=host, since=since, until=until)
        show(rows[:limit], [view.scopes_table(rows[:limit])])
        if not rows:
            output.note(f"No runs in that period in {store.location}. Try a longer --since.")
    elif rules:
        found = store.report_rules(scope, agent=agent, host=host, since=since, until=until)
        show(found[:limit], rules_view(found, limit))
        if not any(row.fired for row in found):
            output.note(f"No findings match in {store.location}.")
    else:
        limit = view.ROWS if limit is None and not as_json else limit
        if many:
            report = store.report_scope(
                scope, agent=agent, host=host, since=since, until=until, limit=limit
            )
        else:
            report = store.report(run, agent=agent, limit=limit)
        if report.runs:
            show([report], view.report_view(report, limit))
        else:
            output.note(f"No runs match in {store.location}. See: afterlog runs")
