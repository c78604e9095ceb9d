from typing import Any

import click

from afterlog.analysis.symptoms import SYMPTOM_NAMES
from afterlog.cli import options, output
from afterlog.render.why import SHOWN, survey_view

SECTION = "Explain"
_HELP = f"""Say what is wrong with a run, worst first.

The symptoms are {", ".join(SYMPTOM_NAMES[:-1])} and {SYMPTOM_NAMES[-1]}. With --scope or --since,
it looks at every run that fits.

\b
Examples:
  afterlog why
  afterlog why --scope my-project --since last-week
"""


@click.command("why", help=_HELP)
@options.run_argument
@options.scope_option
@options.filter_options
@options.limit_option
@click.option("--all", "everything", is_flag=True, help="List every symptom of each kind.")
@options.json_option
@options.store_option
def command(
    run: str | None, everything: bool, limit: int | None, as_json: bool, **filters: Any
) -> None:
    store = options.open_store()
    survey = store.iter_why(run, **filters)
    shown = None if everything or limit is not None else SHOWN
    rows = (output.with_runnable_command(symptom) for _, symptom in survey.first(limit))
    output.print_result(as_json, rows, survey_view(survey, shown=shown, limit=limit))
    if not survey.examined:
        output.note(f"No runs match in {store.location}.")
