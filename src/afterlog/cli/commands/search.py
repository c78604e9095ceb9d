from itertools import chain, islice
from typing import Any, get_args

import click

from afterlog.cli import completion, options, output
from afterlog.operations.reading.search import SearchKind
from afterlog.render.search import attempts_view, hits_view
from afterlog.render.text import Line

SECTION = "Read"
_SHOWN = 20


@click.command("search")
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--run",
    metavar="RUN",
    shell_complete=completion.runs,
    help="Every hit in this run, with the attempts it is not in.",
)
@options.scope_option
@click.option(
    "--kind",
    type=click.Choice(get_args(SearchKind), case_sensitive=False),
    help="Only spans of this kind, or only events or artifacts.",
)
@options.filter_options
@options.limit_option
@options.json_option
@options.store_option
def command(
    text: tuple[str, ...], run: str | None, limit: int | None, as_json: bool, **filters: Any
) -> None:
    """Find text in names, errors, prompts, outputs, events and artifacts.

    TEXT is one phrase, and can be any part of a word or path. Letter case, accents and line
    breaks do not matter. No character has a special meaning.

    \b
    Examples:
      afterlog search 'rate limit' --since yesterday
      afterlog search 'under 80 words' --run 3f2a --kind artifact
      afterlog search -- --no-verify
    """
    store = options.open_store()
    phrase = " ".join(text)
    capped = limit is None and run is None and not as_json
    if as_json:
        found = islice(store.iter_search(phrase, run=run, **filters), limit and min(limit, 2**62))
        hits = list(islice(found, 1))
        output.print_json(chain(hits, found))
    else:
        hits = store.search(phrase, run=run, limit=_SHOWN + 1 if capped else limit, **filters)
        output.print_view(hits_view(hits[:_SHOWN] if capped else hits, output.width()))
    whole = limit is None and not (filters["since"] or filters["until"])
    listed = run is not None and hits and whole and not as_json
    if listed and (verdicts := list(attempts_view(store.trace(run), hits))):
        output.print_view([Line(), *verdicts])
    if capped and len(hits) > _SHOWN:
        output.note(f"These are the newest {_SHOWN}. For more, add: --limit 200")
    elif not hits and limit != 0:
        place = (
            store.location if run is None else f"run {store.run(run).id[:8]} in {store.location}"
        )
        narrowed = ", with those filters" if any(filters.values()) else ""
        output.note(f"{phrase!r} is nowhere in {place}{narrowed}.")
