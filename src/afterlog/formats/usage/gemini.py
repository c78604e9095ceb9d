"""The usage of a reply from Google's Gemini API."""

from typing import Any

from afterlog.formats.usage import Bill, items_at, token_count, value_at
from afterlog.model.records import MAX_COUNT, Usage

_COUNTS = ("prompt", "candidates", "cachedContent", "thoughts", "toolUsePrompt")
_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


def read_usage(reply: dict[str, Any], *, partial: bool = False) -> Bill:
    """Return what a reply is billed for, from its `usageMetadata` and `candidates`.

    It never raises. `partial` says that the reply was cut short of its final counts.
    """
    given = reply.get("usageMetadata")
    counts = [token_count(value_at(given, f"{name}TokenCount")) for name in _COUNTS]
    if counts == [None] * len(counts):
        return Bill()
    fields: dict[str, Any] = {}
    if tier := _TIERS.get(str(value_at(given, "trafficType"))):
        fields["service_tier"] = tier
    for side in ("prompt", "candidates"):
        for part in items_at(given, f"{side}TokensDetails"):
            modality = value_at(part, "modality")
            if modality == "AUDIO" or (side, modality) == ("candidates", "IMAGE"):
                fields["surcharge"] = "audio" if modality == "AUDIO" else "images"
    for candidate in items_at(reply, "candidates"):
        if items_at(candidate, "groundingMetadata.webSearchQueries"):
            fields["surcharge"] = "search grounding"
    return Bill(to_usage(*counts, partial=partial), fields)


def to_usage(*counts: int | None, partial: bool = False) -> Usage:
    """Return the usage for the counts of the prompt, output, cache, thoughts and tools' prompts.

    The cache is a part of the prompt, and the thoughts are not a part of the output.
    """
    prompt, output, cached, thoughts, tool = (count or 0 for count in counts)
    uncached = min(max(0, prompt + tool - cached), MAX_COUNT)
    return Usage(uncached, min(output + thoughts, MAX_COUNT), cached, 0, None, partial)
