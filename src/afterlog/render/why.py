"""Renders the symptoms of one run, or of many runs grouped by kind."""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from afterlog.analysis.evidence import inspect_command
from afterlog.analysis.symptoms import SEVERE_SYMPTOMS
from afterlog.model.ids import short_id
from afterlog.model.rows import Run
from afterlog.model.values import one_line
from afterlog.model.verdicts import RankedRun, Survey, Symptom
from afterlog.render import units
from afterlog.render.runs import NAME_LENGTH, run_duration
from afterlog.render.text import Block, Line, Styled, suggestion

SHOWN = 3
_SPANS_SHOWN = 3
_SENTENCE_LINES = 20


def survey_view(
    survey: Survey, *, shown: int | None = SHOWN, limit: int | None = None
) -> Iterator[Block]:
    """Render the output of `why`.

    Args:
        survey: The symptoms.
        shown: The most symptoms of one kind to list, or None for all.
        limit: The most to list in total.
    """
    has_many_runs, of_all = survey.examined > 1, f"of {survey.examined:,} runs"
    if has_many_runs:
        yield Line(Styled(f"{survey.runs_with_symptoms:,} {of_all} with symptoms", "bold"))
        if survey.runs_with_symptoms > 1:
            yield from _worst_runs(survey.worst[:limit])
    elif survey.newest:
        yield run_heading(survey.newest)
        if not survey.runs_with_symptoms:
            yield Line(Styled("No symptoms.", "green"))
    for name, pairs in groupby(survey.first(limit), lambda pair: pair[1].symptom):
        share = f"  in {survey.runs_with[name]:,} {of_all}" if has_many_runs else ""
        yield Line()
        yield Line([_styled_name(name), share])
        for run, symptom in islice(pairs, shown):
            if has_many_runs:
                yield run_heading(run, indent=2)
            yield from _symptom_lines(symptom, 4 if has_many_runs else 2)
        if more := sum(1 for _ in pairs):
            yield Line(Styled(f"  and {more:,} more; --all lists them", "dim"))


def run_heading(run: Run, indent: int = 0) -> Line:
    """Return a line with a run's id, status, duration and name."""
    facts: list[str | Styled] = [units.status(run.status), f"  {run_duration(run)}  "]
    return Line(
        [
            " " * indent,
            Styled(short_id(run.id), "cyan"),
            "  ",
            *facts,
            one_line(run.name, NAME_LENGTH),
        ]
    )


def sentence(text: str, indent: int) -> Line:
    """Return an indented line that wraps on a narrow screen."""
    return Line([" " * indent, text], lines=_SENTENCE_LINES)


def evidence(spans: Sequence[str], command: str, indent: int) -> Iterator[Block]:
    """Render the first few span ids of a symptom or verdict, and its suggested command."""
    margin = " " * indent
    more = f" and {len(spans) - _SPANS_SHOWN:,} more" if len(spans) > _SPANS_SHOWN else ""
    ids = " ".join(spans[:_SPANS_SHOWN])
    if spans:
        yield Line(Styled(f"{margin}{'spans' if len(spans) > 1 else 'span'} {ids}{more}", "dim"))
    yield suggestion(f"{margin}$ ", command)


def _worst_runs(worst: Sequence[RankedRun]) -> Iterator[Block]:
    """Render each run with the names of its symptoms, and the message of the worst."""
    if worst:
        yield from (Line(), Line(Styled("Look at these first", "bold")))
    for ranked in worst:
        kinds = dict.fromkeys(symptom.symptom for symptom in ranked.symptoms)
        names = [piece for name in kinds for piece in (", ", _styled_name(name))]
        yield run_heading(ranked.run, indent=2)
        yield Line(["    ", *names[1:]])
        yield sentence(ranked.symptoms[0].message, 4)
        yield suggestion("    $ ", inspect_command("why", ranked.run.id))


def _styled_name(name: str) -> Styled:
    return Styled(name, "bold red" if name in SEVERE_SYMPTOMS else "bold yellow")


def _symptom_lines(symptom: Symptom, indent: int) -> Iterator[Block]:
    yield sentence(symptom.message, indent)
    yield from evidence(symptom.spans, symptom.command, indent)
