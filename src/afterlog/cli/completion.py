"""What the shell offers for a run, a span, a scope, an agent or an artifact."""

import shlex
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from afterlog.model.errors import AfterlogError
from afterlog.model.values import one_line

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from afterlog.operations.store import Store

Offers = Iterable[tuple[str, str]]
"""Each word, and what to say beside it."""

Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]

_MOST = 50


def _completer(offers: Callable[["Store", str | None, str], Offers]) -> Completer:
    """`offers` gets the store, the run that was typed earlier, and the word so far."""

    def complete(ctx: click.Context, _: click.Parameter, start: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        from afterlog.operations.store import Store
        from afterlog.render.text import safe

        # Where a line ends in an option that still lacks its value, click leaves RUN unparsed.
        run = ctx.params.get("run_option") or ctx.params.get("run") or next(iter(ctx.args), None)
        try:
            with Store(ctx.meta.get("afterlog.storage")) as store:
                found = dict(offers(store, run, start))
        except (AfterlogError, OSError):
            return []
        # Bash puts a word on the command line as it is, so only harmless ones are offered.
        return [
            CompletionItem(word, help=safe(one_line(about, 60)) or None)
            for word, about in found.items()
            if word.startswith(start) and shlex.quote(word) == word
        ]

    return complete


@_completer
def runs(store: "Store", _: str | None, start: str) -> Offers:
    if start:
        found = [store.run(one) for one in store.run_ids(start, _MOST)]
    else:
        found = store.runs(limit=_MOST)
    return ((run.id if len(start) > 8 else run.id[:8], run.name) for run in found)


@_completer
def spans(store: "Store", run: str | None, start: str) -> Offers:
    return ((s.id if len(start) > 8 else s.id[:8], s.name) for s in store.trace(run).spans)


@_completer
def scopes(store: "Store", *_: object) -> Offers:
    return ((scope, "") for scope in store.scopes())


@_completer
def agents(store: "Store", *_: object) -> Offers:
    return ((tag, "") for run in store.runs(limit=1000) for tag in run.agents)


@_completer
def artifacts(store: "Store", run: str | None, _: str) -> Offers:
    return ((one.name, one.format) for one in store.artifacts(run))


@_completer
def event_types(store: "Store", *_: object) -> Offers:
    return ((name, entry.about) for name, entry in store.catalog.items())
