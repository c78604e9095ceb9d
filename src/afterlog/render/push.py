"""Renders the result of a push."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from afterlog.render.text import Block, Line, Styled
from afterlog.render.units import plural

if TYPE_CHECKING:
    from afterlog.model.pushing import Pushed

_MESSAGES_SHOWN = 5


def push_summary(pushed: "Pushed", store: str) -> Iterator[Block]:
    """Render what was sent from `store`, and what was left, skipped or rejected."""
    amounts = {"record": pushed.records, "large value": pushed.content, "span": pushed.spans}
    if sent := " and ".join(plural(number, noun) for noun, number in amounts.items() if number):
        runs = f" of {plural(pushed.runs, 'run')}" if pushed.runs else ""
        yield Line(f"Pushed {sent}{runs} to {pushed.to}.", never_cut=True)
    elif not pushed.rejected:
        yield Line(f"Nothing new in {store} for {pushed.to}.", never_cut=True)
    if pushed.waiting:
        yield Line(
            f"Left for later, not ended yet: {plural(pushed.waiting, 'run')}.", never_cut=True
        )
    if pushed.skipped:
        lines = plural(pushed.skipped, "damaged line")
        yield Line(Styled(f"Skipped {lines}. See: afterlog doctor", "yellow"), never_cut=True)
    if pushed.rejected:
        spans = plural(pushed.rejected, "span")
        yield Line(Styled(f"{pushed.to} turned down {spans}.", "red"), never_cut=True)
    messages = list(dict.fromkeys(pushed.messages))
    yield from (Line(message, never_cut=True) for message in messages[:_MESSAGES_SHOWN])
    if rest := messages[_MESSAGES_SHOWN:]:
        yield Line(f"{plural(len(rest), 'more message')}; --json gives them all.")
