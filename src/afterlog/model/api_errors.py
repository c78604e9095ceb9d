"""Telling what kind of error a model's API gave, from the agent's code for it and its message."""

import re

_PATTERNS = {
    "usage_limit": r"usage.?limit|(?:hit|reached) your .{0,30}limit|(?:hour|weekly|session) limit"
    r"|quota|credit|billing|out of (?:extra )?usage|usage_not_included",
    "rate_limit": r"rate.?limit|too many requests|resource.exhausted|\b429\b",
    "context_length": r"context.(?:window|length|limit)|(?:prompt|input) is too long",
    "max_tokens": r"max.output.tokens|output token maximum",
    "refusal": r"usage policy|cyber.?policy|content.filter|refusal",
    "auth": r"authenticat|unauthori[sz]ed|api key|/login|\b40[13]\b",
    "server": r"overloaded|server.error|connect|timed? ?out|\b5\d\d\b",
}
"""The first kind that matches wins: agents give a plan's limit the code of a rate limit."""


def error_kind(message: str, code: object = None) -> str:
    """Return one of the keys of `_PATTERNS`, or `other`."""
    text = f"{code or ''} {message}".lower()
    return next((kind for kind, pattern in _PATTERNS.items() if re.search(pattern, text)), "other")
