"""Sharing the change in a prompt's size among the things that entered the window or left it.

The change is measured, by the calls' usage. Only its shares are estimates.
"""

from itertools import accumulate, pairwise, takewhile

from afterlog.analysis.context_window.items import BYTES_PER_TOKEN, Arrival, Call, Item
from afterlog.analysis.context_window.window import Layer, Ledger

Share = tuple[Item, int]

_FRAME_TOKENS = 20
"""About what the markers around a message take."""
_MOST_TIMES_THE_ESTIMATE = 2.5
_SLACK_TOKENS = 300
"""An item may be this much larger still, for the reminders that agents add and do not record."""


def first_window(ledger: Ledger, call: Call) -> Layer | None:
    """Return the window of the first call of a conversation."""
    return ledger.stack(None, _by_size(call.tokens, call.arrivals))


def next_window(ledger: Ledger, call: Call, top: Layer | None, reply: Item) -> Layer | None:
    """Return a call's window, given that of the previous call and the item for its reply."""
    if not top:  # the last call's usage did not give its prompt
        start = Item(call.span.id, "start", "all that the earlier calls held")
        return ledger.stack(None, [(start, call.tokens)])
    if call.compaction:
        return _after_compaction(ledger, call, top, call.compaction)
    assert call.previous
    usage, expected = call.previous.span.usage, sum(map(_estimate, call.arrivals))
    written = round(call.previous.reply_size / BYTES_PER_TOKEN)
    is_measured = bool(usage and usage.output and not usage.partial)
    reply_tokens = usage.output if usage and usage.output and is_measured else written
    growth = call.tokens - top.end
    if growth < min(written + expected, reply_tokens + expected) / 4:
        growth = min(round(min(written, reply_tokens) + expected), call.tokens)
        top = _shrunk(ledger, call, top, top.end + growth - call.tokens)
    if is_measured and growth - reply_tokens >= expected / 2:
        return ledger.stack(top, [(reply, reply_tokens), *_new(call, growth - reply_tokens)])
    # The reply's count is not known, or its reasoning was not sent back.
    as_arrival = Arrival(reply, call.previous.reply_size)
    return ledger.stack(top, _new(call, growth, as_arrival))


def _new(call: Call, tokens: int, *first: Arrival) -> list[Share]:
    """Share tokens among what arrived. What is far more than that could hold is unexplained."""
    arrivals = [*first, *call.arrivals]
    most = tokens
    if all(arrival.size is not None for arrival in arrivals):
        limits = (_estimate(arrival) * _MOST_TIMES_THE_ESTIMATE for arrival in arrivals)
        most = round(sum(limits)) + _SLACK_TOKENS * bool(arrivals)
    if tokens <= most:
        return _by_size(tokens, arrivals)
    explained = round(sum(map(_estimate, arrivals)))
    shares = _by_size(explained, arrivals)
    for item, _ in shares:
        item.estimated = True
    name = "growth that no recorded message accounts for"
    return [*shares, (Item(call.span.id, "unexplained", name), tokens - explained)]


def _after_compaction(ledger: Ledger, call: Call, top: Layer, summary: Arrival) -> Layer | None:
    """Keep the start of the window, and put the summary in place of all the rest."""
    # The summary is also among the new messages, and results from before it were never sent.
    prompts = [a for a in call.arrivals if a.item.kind != "result" and a.size != summary.size]
    room = call.tokens - round(sum(map(_estimate, [summary, *prompts])))
    kept = []
    for layer in reversed(list(top.downwards())):
        if layer.item.kind == "start":
            kept.append((layer.item, max(min(layer.tokens, room), 0)))
            room -= layer.tokens
    rest = call.tokens - sum(tokens for _, tokens in kept)
    # What the agent puts back with a summary is not all recorded, so the summary takes the excess.
    added = _by_size(min(round(sum(map(_estimate, prompts))), rest), prompts)
    summary.item.estimated = True
    return ledger.stack(None, [*kept, (summary.item, rest - sum(n for _, n in added)), *added])


def _shrunk(ledger: Ledger, call: Call, top: Layer, excess: int) -> Layer | None:
    """Return the window with fewer tokens, which an agent dropped without saying which.

    What the call read from the cache is known to be unchanged. Of the rest, agents drop the
    reasoning in replies, and old results. A rewind drops it all.
    """
    cached = min((call.span.usage and call.span.usage.cache_read) or 0, top.end - excess)
    changed = list(takewhile(lambda layer: layer.end > cached, top.downwards()))[::-1]
    if not changed or excess <= 0:
        return top
    tokens = [layer.tokens for layer in changed]
    for kinds in (("unexplained", "result", "reply"), ("prompt", "summary", "start")):
        droppable = [
            min(layer.tokens, layer.end - cached) if layer.item.kind in kinds else 0
            for layer in changed
        ]
        dropped = _apportion(min(excess, sum(droppable)), droppable)
        tokens = [before - less for before, less in zip(tokens, dropped, strict=True)]
        excess -= sum(dropped)
    items = [layer.item for layer in changed]
    return ledger.stack(changed[0].below, zip(items, tokens, strict=True))


def _by_size(tokens: int, arrivals: list[Arrival]) -> list[Share]:
    shares = _apportion(tokens, [round(_estimate(arrival)) for arrival in arrivals])
    for arrival in arrivals:
        arrival.item.estimated |= len(arrivals) > 1
    return [(arrival.item, share) for arrival, share in zip(arrivals, shares, strict=True)]


def _estimate(arrival: Arrival) -> float:
    return (arrival.size or 0) / BYTES_PER_TOKEN + _FRAME_TOKENS


def _apportion(total: int, weights: list[int]) -> list[int]:
    """Split a whole number into whole shares that add up to it, in proportion to the weights."""
    whole = sum(weights) or 1
    marks = [0, *(total * so_far // whole for so_far in accumulate(weights))]
    return [end - start for start, end in pairwise(marks)]
