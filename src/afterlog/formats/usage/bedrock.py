"""The usage of a reply from Amazon Bedrock's Converse API."""

from typing import Any

from afterlog.formats.usage import Bill, add_counts, items_at, token_count, value_at
from afterlog.model.records import Usage


def read_usage(reply: dict[str, Any], *, partial: bool = False) -> Bill:
    """Return what a reply is billed for, from its `usage`. It never raises.

    Each count is called `...Tokens` by Converse, and may be `...TokenCount` under InvokeModel.
    `partial` says that the reply was cut short of its final counts.
    """
    if not isinstance(usage := reply.get("usage"), dict):
        return Bill()
    uncached, output, read, written = (
        token_count(usage.get(f"{name}Tokens", usage.get(f"{name}TokenCount")))
        for name in ("input", "output", "cacheReadInput", "cacheWriteInput")
    )
    if uncached is None and output is None:
        return Bill()
    for_an_hour = [
        token_count(value_at(part, "inputTokens"))
        for part in items_at(usage, "cacheDetails")
        if value_at(part, "ttl") == "1h"
    ]
    return Bill(Usage(uncached, output, read, written, add_counts(*for_an_hour), partial))
