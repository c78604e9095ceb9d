"""The usage of a reply from OpenAI's Chat Completions or Responses API, or a host that imitates it.

Hosts agree on the two totals, and each has its own names for the rest.
"""

from typing import Any

from afterlog.formats.usage import Bill, add_counts, items_at, token_count, value_at
from afterlog.model.records import MAX_COUNT, Usage

# `in` and `out` stand for the objects with the details of the input and of the output.
_CACHE_READ = (
    "in.cached_tokens",
    "in.cache_read_input_tokens",  # Perplexity
    "prompt_cache_hit_tokens",  # DeepSeek
    "cached_tokens",  # Moonshot, Together
    "cache_read_input_tokens",  # Databricks, LiteLLM
    "num_cached_tokens",  # Mistral
    "cached_prompt_text_tokens",  # xAI
)
_CACHE_WRITE = (
    "in.cache_write_tokens",
    "in.cache_creation_input_tokens",  # Alibaba
    "cache_creation_input_tokens",  # Databricks, LiteLLM
)
_CACHE_WRITE_1H = (
    "in.cache_creation_token_details.ephemeral_1h_input_tokens",  # LiteLLM
    "cache_creation.ephemeral_1h_input_tokens",
)
_WEB_SEARCHES = (
    "server_tool_use.web_search_requests",  # OpenRouter, LiteLLM
    "num_search_queries",  # Perplexity
    "tool_calls_details.search_web.invocation",  # Perplexity
)
_SURCHARGES = {
    "in.cache_write_tokens_details.ttl_12h_tokens": "12-hour cache writes",
    "in.audio_tokens": "audio",
    "out.audio_tokens": "audio",
    "out.image_tokens": "images",
    "citation_tokens": "citations",  # Perplexity
    "num_sources_used": "live search",  # xAI
}
_PAID_TOOLS = ("image_generation_call", "code_interpreter_call", "file_search_call")
_DOLLARS = {"cost": 1, "cost.total_cost": 1, "cost_in_usd_ticks": 10**10}
"""Where OpenRouter, Perplexity and xAI state the cost, and how many of their units make $1."""


def read_usage(reply: dict[str, Any], *, partial: bool = False) -> Bill:
    """Return what a reply is billed for, from its `usage`, `output` and `model`. It never raises.

    `partial` says that the reply was cut short of its final counts.
    """
    if not isinstance(given := reply.get("usage"), dict):
        return Bill()
    counts = given | {
        "in": given.get("prompt_tokens_details") or given.get("input_tokens_details"),
        "out": given.get("completion_tokens_details") or given.get("output_tokens_details"),
    }
    fields: dict[str, Any] = {}
    for item in items_at(reply, "output"):
        add_tool_fees(fields, item)
    if searches := _count(counts, *_WEB_SEARCHES):
        fields["web_searches"] = searches
    for path, name in _SURCHARGES.items():
        if _count(counts, path):
            fields["surcharge"] = name
    for path, per_dollar in _DOLLARS.items():
        if type(cost := value_at(counts, path)) in (int, float) and 0 < cost < MAX_COUNT:
            fields["stated_cost_usd"] = cost / per_dollar
    return Bill(_tokens(counts, str(reply.get("model")), partial), fields)


def add_tool_fees(fields: dict[str, Any], item: object) -> None:
    """Add to a call's `fields` the fee for an item of its output, if the server ran a tool."""
    kind = value_at(item, "type")
    # To open a page or to search within one is free.
    if kind == "web_search_call" and value_at(item, "action.type") in (None, "search"):
        fields["web_searches"] = fields.get("web_searches", 0) + 1
    elif kind in _PAID_TOOLS:
        fields["surcharge"] = kind.removesuffix("_call").replace("_", " ")


def _tokens(counts: dict[str, Any], model: str, partial: bool) -> Usage | None:
    prompt = _count(counts, "prompt_tokens", "input_tokens")
    output = _count(counts, "completion_tokens", "output_tokens")
    read, written = _count(counts, *_CACHE_READ), _count(counts, *_CACHE_WRITE)
    if prompt is None and output is None:
        return None
    cached = (read or 0) + (written or 0)
    # Most hosts count cached tokens in the input, and reasoning in the output. The total shows
    # where one does not.
    rest = (_count(counts, "total_tokens") or 0) - (prompt or 0) - (output or 0)
    reasoning = _count(counts, "out.reasoning_tokens", "reasoning_tokens")
    if prompt is not None and prompt >= cached and rest != cached:
        prompt -= cached
    if rest > 0 and (rest == reasoning or ("gemini" in model and rest != cached)):
        output = add_counts(output, rest)
    return Usage(prompt, output, read, written, _count(counts, *_CACHE_WRITE_1H), partial)


def _count(counts: dict[str, Any], *paths: str) -> int | None:
    """Return the first count that is not zero, or else zero if there is one, or else None."""
    found = None
    for path in paths:
        if (value := value_at(counts, path) if "." in path else counts.get(path)) is not None:
            if count := token_count(value):
                return count
            found = found if count is None else 0
    return found
