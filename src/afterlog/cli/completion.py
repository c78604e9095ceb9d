"""What the shell offers for a run, a span, a scope, an agent or an artifact."""

import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from afterlog.model.errors import AfterlogError
from afterlog.model.ids import short_id
from afterlog.model.values import one_line

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from afterlog.operations.store import Store

Candidates = Iterable[tuple[str, str]]
"""Each word, and what to say beside it."""

Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]

_MAX_RUNS = 50


def _completer(candidates: Callable[["Store", str | None, str], Candidates]) -> Completer:
    """Make a click completer of `candidates(store, the run typed earlier, the word so far)`."""

    def complete(ctx: click.Context, _: click.Parameter, prefix: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from afterlog.operations.store import Store
        from afterlog.render.text import escape_controls

        # Where a line ends in an option that still lacks its value, click leaves RUN unparsed.
        run = ctx.params.get("run_option") or ctx.params.get("run") or next(iter(ctx.args), None)
        try:
            with Store(ctx.meta.get("afterlog.store")) as store:
                descriptions = dict(candidates(store, run, prefix))
        except (AfterlogError, OSError):
            return []
        # Bash puts a word on the command line as it is, so only harmless ones are offered.
        return [
            CompletionItem(word, help=escape_controls(one_line(description, 60)) or None)
            for word, description in descriptions.items()
            if word.startswith(prefix) and shlex.quote(word) == word
        ]

    return complete


@_completer
def runs(store: "Store", _: str | None, prefix: str) -> Candidates:
    if prefix:
        matches = [store.run(run_id) for run_id in store.run_ids(prefix, _MAX_RUNS)]
    else:
        matches = store.runs(limit=_MAX_RUNS)
    return ((run.id if len(prefix) > 8 else short_id(run.id), run.name) for run in matches)


@_completer
def spans(store: "Store", run: str | None, prefix: str) -> Candidates:
    return (
        (span.id if len(prefix) > 8 else span.id[:8], span.name) for span in store.trace(run).spans
    )


@_completer
def scopes(store: "Store", *_: object) -> Candidates:
    return ((scope, "") for scope in store.scopes())


@_completer
def agents(store: "Store", *_: object) -> Candidates:
    return ((tag, "") for run in store.runs(limit=1000) for tag in run.agents)


@_completer
def artifacts(store: "Store", run: str | None, _: str) -> Candidates:
    return ((artifact.name, artifact.format) for artifact in store.artifacts(run))


@_completer
def event_types(store: "Store", *_: object) -> Candidates:
    return ((name, entry.about) for name, entry in store.catalog.items())


BY_PARAMETER = {"span": spans, "scope": scopes, "agent": agents}
"""The completers of the options that come from a request type."""
