from itertools import chain, islice

import click
from msgspec.structs import replace

from afterlog.cli import completion, options, output
from afterlog.model.ids import short_id
from afterlog.operations.reading.search import SearchRequest, iter_hits
from afterlog.render.search import attempts_view, hits_view
from afterlog.render.text import Line

SECTION = "Read"
_DEFAULT_ROWS = 20


@click.command("search")
@click.argument("text", nargs=-1, required=True, callback=lambda _, __, words: " ".join(words))
@click.option(
    "--run",
    metavar="RUN",
    shell_complete=completion.runs,
    help="Every hit in this run, with the attempts it is not in.",
)
@options.request_options(SearchRequest, omit=["offset"])
@options.json_option
@options.store_option
def command(request: SearchRequest, as_json: bool) -> None:
    """Find text in names, errors, prompts, outputs, events and artifacts.

    TEXT is one phrase, and can be any part of a word or path. Letter case, accents and line
    breaks do not matter. No character has a special meaning.

    \b
    Examples:
      afterlog search 'rate limit' --since yesterday
      afterlog search 'under 80 words' --run 3f2a --kind artifact
      afterlog search 'dark mode' --kind prompt
      afterlog search -- --no-verify
    """
    store = options.open_store()
    run, limit, filters = request.run, request.limit, request.filters
    capped = limit is None and run is None and not as_json
    remaining = store.call(
        iter_hits, replace(request, limit=_DEFAULT_ROWS + 1) if capped else request
    )
    if as_json:
        hits = list(islice(remaining, 1))
        output.print_json(chain(hits, remaining))
    else:
        hits = list(remaining)
        output.print_view(hits_view(hits[:_DEFAULT_ROWS] if capped else hits, output.width()))
        has_every_hit = limit is None and not (filters.get("since") or filters.get("until"))
        if run is not None and hits and has_every_hit:
            attempts = list(attempts_view(store.trace(run), hits))
            output.print_view([Line(), *attempts] if attempts else [])
    if capped and len(hits) > _DEFAULT_ROWS:
        output.note(f"These are the newest {_DEFAULT_ROWS}. For more, add: --limit 200")
    elif not hits and limit != 0:
        place = store.location
        if run is not None:
            place = f"run {short_id(store.run(run).id)} in {place}"
        narrowed = ", with those filters" if request.kind or any(filters.values()) else ""
        output.note(f"{request.text!r} is nowhere in {place}{narrowed}.")
