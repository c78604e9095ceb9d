"""The usage in an OpenTelemetry span's attributes, and what else in them sets its price."""

from typing import Any

from afterlog.formats.usage import Bill, add_counts, token_count
from afterlog.model.billing import USUAL_REGIONS
from afterlog.model.records import MAX_COUNT, Usage

COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")


def read_usage(data: dict[str, Any], keys: dict[str, str], *, is_claude_code: bool) -> Bill:
    """Return what a span is billed for. `keys` names the attribute that has each meaning."""
    if keys.keys().isdisjoint(COUNTS):
        return Bill()

    def value(meaning: str) -> Any:
        return data[keys[meaning]] if meaning in keys else None

    input_tokens, output, read, written = (token_count(value(count)) for count in COUNTS)
    if input_tokens is None and output is None and read is None and written is None:
        return Bill()
    fields: dict[str, Any] = {}
    cached = (read or 0) + (written or 0)
    if input_tokens is not None and not is_claude_code:
        # The conventions count the cache as part of the input, but some senders leave it out.
        if cached > input_tokens:
            fields["otel.input_excludes_cache"] = True
        else:
            input_tokens -= cached
    written_1h = written if value("cache_ttl") == "1h" else token_count(value("cache_1h_tokens"))
    if searches := token_count(value("web_searches")):
        fields["web_searches"] = searches
    if value("inference_geo") not in USUAL_REGIONS:
        fields["inference_geo"] = value("inference_geo")
    if type(cost := value("cost")) in (int, float) and 0 < cost < MAX_COUNT:
        fields["stated_cost_usd"] = cost
    if token_count(value("audio_tokens")):
        fields["surcharge"] = "audio"
    if written and (value("cache_ttl") == "12h" or token_count(value("cache_12h_tokens"))):
        fields["surcharge"] = "12-hour cache writes"
    if compacted := token_count(value("compaction_output_tokens")):
        # Its input is given as one sum, of tokens with different prices.
        output, fields["surcharge"] = add_counts(output, compacted), "a compaction"
    lacks_thoughts = value("kind") == "llm_call"  # Gemini CLI sends only the reply's own tokens
    return Bill(Usage(input_tokens, output, read, written, written_1h, lacks_thoughts), fields)
