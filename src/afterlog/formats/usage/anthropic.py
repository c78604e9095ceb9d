"""The usage of a reply from Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from afterlog.formats.usage import Bill, SideCall, add_counts, items_at, value_at
from afterlog.model.billing import USUAL_REGIONS
from afterlog.model.records import Count, Usage

_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
"""The categories in which an attempt is billed although it was declined before any output."""


class CacheWrites(Struct, gc=False):
    """The part of `usage` that splits cache writes by how long they are kept."""

    ephemeral_1h_input_tokens: Count | None = None


class ServerTools(Struct, gc=False):
    """The part of `usage` that counts the tools that the server ran."""

    web_search_requests: Count | None = None


class AnthropicUsage(Struct, gc=False):
    """The `usage` object, or one of its `iterations`.

    Its counts leave out compactions, advisors, and models that declined before a fallback.
    """

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None
    server_tool_use: ServerTools | None = None
    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: "list[AnthropicUsage] | None" = None
    type: str | None = None
    model: str | None = None

    def bill(self, content: Sequence[object] = (), *, partial: bool = False) -> Bill:
        """Return what the reply is billed for.

        Args:
            content: The reply's blocks. Each `fallback` block says why a model declined.
            partial: Whether the reply was cut short of its final counts.
        """
        fields = self._fields()
        steps = [step for step in self.iterations or () if step.type != "message"]
        if not steps:
            return Bill(Usage(*self._counts(), partial), fields)
        compactions = [step for step in steps if step.type == "compaction"]
        side_calls = [
            SideCall("advisor", step.model, _total([step]))
            for step in steps
            if step.type == "advisor_message"
        ]
        model = next((step.model for step in steps if step.type == "fallback_message"), None)
        fallbacks = (block for block in content if value_at(block, "type") == "fallback")
        refusals = [value_at(block, "trigger.category") for block in fallbacks]
        for number, call in enumerate(self._attempts_before(model) if model else ()):
            if number >= len(refusals) and not call.usage.output:
                fields["surcharge"] = "a declined attempt"
            elif call.usage.output or refusals[number] in _BILLED_REFUSALS:
                side_calls.append(call)
        return Bill(_total([self, *compactions], partial), fields, tuple(side_calls), model)

    def _attempts_before(self, fallback: str) -> Iterator[SideCall]:
        """Yield the attempt of each model that declined. One may take several iterations."""
        steps = (step for step in self.iterations or () if step.type == "message")
        for model, attempt in groupby(steps, attrgetter("model")):
            if model != fallback:
                yield SideCall("declined", model, _total(list(attempt)))

    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self.speed and self.speed != "standard":
            fields["speed"] = self.speed
        if self.service_tier and self.service_tier != "standard":
            fields["service_tier"] = self.service_tier
        if self.inference_geo not in USUAL_REGIONS:
            fields["inference_geo"] = self.inference_geo
        if self.server_tool_use and self.server_tool_use.web_search_requests:
            fields["web_searches"] = self.server_tool_use.web_search_requests
        return fields

    def _counts(self) -> tuple[int | None, int | None, int | None, int | None, int | None]:
        return (
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
            self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else None,
        )


def read_usage(reply: dict[str, Any], *, partial: bool = False) -> Bill:
    """Return what a reply is billed for, from its `usage` and `content`. It never raises.

    `partial` says that the reply was cut short of its final counts.
    """
    try:
        usage = msgspec.convert(reply.get("usage"), AnthropicUsage, strict=False)
    except ValueError:
        return Bill()
    if usage.input_tokens is None and usage.output_tokens is None:
        return Bill()
    return usage.bill(items_at(reply, "content"), partial=partial)


def _total(steps: list[AnthropicUsage], partial: bool = False) -> Usage:
    columns = zip(*(step._counts() for step in steps), strict=True)
    uncached, output, read, written, written_1h = (add_counts(*column) for column in columns)
    return Usage(uncached, output, read, written, written_1h, partial)
