"""Charging every dollar of a run's model calls to the things that their prompts held."""

from operator import attrgetter

from msgspec import Struct

from afterlog.analysis.captions import first_words
from afterlog.analysis.context_window.conversations import link_calls
from afterlog.analysis.context_window.growth import first_window, next_window
from afterlog.analysis.context_window.items import KINDS, Call, Item, Kind, Resolve, item_name
from afterlog.analysis.context_window.misses import CacheMiss, Cause, find_miss
from afterlog.analysis.context_window.window import Layer, Ledger
from afterlog.model.json_output import JsonStruct
from afterlog.model.messages import as_messages, read_message
from afterlog.model.records import Usage
from afterlog.model.rows import PromptPrices, Span
from afterlog.model.trace import Trace
from afterlog.model.values import REF, is_ref


class WindowSize(JsonStruct):
    """The prompt of one model call.

    Attributes:
        conversation: The id of the span of the agent or sub-agent that made the call.
        by_kind: Its tokens, by the kind of item.
        compacted: Whether the conversation was compacted just before it.
        miss: The cause of its cache miss, if it had one.
    """

    span: str
    start_us: int
    conversation: str
    tokens: int
    by_kind: dict[Kind, int]
    cost_usd: float | None
    compacted: bool
    miss: Cause | None


class Profile(Struct):
    """A run's items, dearest first, and its cache misses and prompt sizes, in time order.

    `called` has the names of the tools that were used. `calls` counts the model calls, of which
    `windows` has those that reported the size of their prompts, except for side calls.
    """

    items: list[Item]
    cache_misses: list[CacheMiss]
    windows: list[WindowSize]
    called: set[str]
    calls: int = 0


def profile(trace: Trace, resolve: Resolve, resolve_history: Resolve | None = None) -> Profile:
    """Work out what filled the windows of a run whose spans are priced.

    Args:
        trace: The run.
        resolve: Returns a stored value with its content in place of each reference.
        resolve_history: The same, but it may return a chat's messages as a `SharedList`.
    """
    ledger, result = Ledger(), Profile([], [], [], set())
    tops: dict[str, Layer | None] = {}
    replies: dict[str, Item] = {}
    for_an_hour: dict[str, bool] = {}
    for call in link_calls(trace, resolve, resolve_history or resolve):
        span = call.span
        if span.usage and "covers_calls" in span.data:  # a total, which is no one call's window
            total = replies[span.id] = Item(span.id, "unexplained", "input known only as a total")
            total.tokens, total.cost_usd = span.usage.total, span.cost_usd or 0.0
            continue
        if before := call.previous and call.previous.span.id:
            top = next_window(ledger, call, tops[before], replies[before])
        else:
            top = first_window(ledger, call)
        tops[span.id], replies[span.id] = top, _reply(span, resolve, result.called)
        if not span.duplicate:
            miss = find_miss(call, for_an_hour.get(call.conversation, False))
            prompt_usd = _charge_prompt(ledger, top, span, miss) if top else 0.0
            reply = replies[span.id]
            reply.cost_usd = reply.writing_usd = (span.cost_usd or 0.0) - prompt_usd
            result.cache_misses += [miss] if miss else []
            if call.tokens and "aside" not in span.data:
                result.windows.append(_window_size(call, top, miss))
            result.calls += 1
        if span.usage and span.usage.cache_write:
            for_an_hour[call.conversation] = bool(span.usage.cache_write_1h)
    items = {id(item): item for item in (*ledger.settle(), *replies.values())}.values()
    result.items = [item for item in items if item.calls or item.cost_usd]
    for item in result.items:
        item.tokens = item.tokens or _output_tokens(trace.by_id[item.span or ""])
        item.cost_usd, item.miss_usd = round(item.cost_usd, 12), round(item.miss_usd, 12)
        item.writing_usd = round(item.writing_usd, 12)
    result.items.sort(key=attrgetter("cost_usd", "tokens"), reverse=True)
    result.called |= {span.name for span in trace.spans if span.kind == "tool"}
    return result


def _charge_prompt(ledger: Ledger, top: Layer, call: Span, miss: CacheMiss | None) -> float:
    """Charge a call's prompt to its window, price its miss, and return the prompt's cost.

    A prompt is first what was read from the cache, then what was written to it, then the rest.
    """
    usage = call.usage or Usage()
    counts = (usage.cache_read or 0, usage.cache_write or 0, usage.input or 0)
    parts = list(zip(counts, call.prompt_prices or PromptPrices(), strict=True))
    top.calls += 1
    start, (read, read_rate) = 0, parts[0]
    for tokens, rate in parts:
        ledger.charge(top, start, start + tokens, rate)
        if miss and (missed := min(tokens, read + miss.tokens - start)) > 0:
            ledger.charge(top, start, start + missed, max(rate - read_rate, 0), miss=True)
            miss.extra_usd = round(miss.extra_usd + missed * max(rate - read_rate, 0), 12)
        start += tokens
    return sum(tokens * rate for tokens, rate in parts)


def _reply(call: Span, resolve: Resolve, called: set[str]) -> Item:
    """Return the item for a call's reply, and add the tools that it asks for to `called`."""
    output = call.data.get("output")
    is_text = type(output) is str or (is_ref(output) and output[REF] == "text")
    messages = [] if is_text else as_messages(resolve(output), "assistant")
    messages.append({"role": "assistant", "tool_calls": call.data.get("tool_calls")})
    parts = [part for message in messages for part in read_message(message).parts]
    tools = dict.fromkeys(part.name for part in parts if part.form == "call")
    called.update(tools)
    name = first_words(output) or (f"asks for {', '.join(tools)}" if tools else "with no text")
    return Item(call.id, "reply", item_name(name))


def _output_tokens(call: Span) -> int:
    return (call.usage and call.usage.output) or 0


def _window_size(call: Call, top: Layer | None, miss: CacheMiss | None) -> WindowSize:
    span = call.span
    return WindowSize(
        span=span.id,
        start_us=span.start_us,
        conversation=call.conversation,
        tokens=call.tokens,
        by_kind=dict(zip(KINDS, top.by_kind, strict=True)) if top else {},
        cost_usd=span.cost_usd,
        compacted=call.compaction is not None,
        miss=miss.cause if miss else None,
    )
