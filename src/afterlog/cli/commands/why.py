import click

from afterlog.analysis.symptoms import SYMPTOM_TYPES
from afterlog.cli import options, output
from afterlog.operations.reading.why import WhyRequest, survey
from afterlog.render.why import SHOWN, survey_view

SECTION = "Explain"
_SYMPTOMS = "\n".join(
    f"  {kind.name:18} {kind.description}{'' if kind.on_by_default else ' Off by default.'}"
    for kind in SYMPTOM_TYPES
)
_HELP = f"""Say what is wrong with a run, worst first.

With --scope or --since, it looks at every run that fits, and starts with those that most deserve
a look. To leave a symptom out, add it to `ignore` under [symptoms] in afterlog.toml.

\b
Symptoms:
{_SYMPTOMS}

\b
Examples:
  afterlog why
  afterlog why --scope my-project --since last-week
"""


@click.command("why", help=_HELP)
@options.run_argument
@options.request_options(WhyRequest)
@click.option("--all", "unfold", is_flag=True, help="List every symptom of each kind.")
@options.json_option
@options.store_option
def command(request: WhyRequest, unfold: bool, as_json: bool) -> None:
    store = options.open_store()
    result, limit = store.call(survey, request), request.limit
    per_kind = None if unfold or limit is not None else SHOWN
    rows = (output.with_runnable_command(symptom) for _, symptom in result.first(limit))
    output.print_result(as_json, rows, survey_view(result, shown=per_kind, limit=limit))
    if not result.examined:
        output.note(f"No runs match in {store.location}.")
