"""The `usage` of a reply from Anthropic's Messages API, in a transcript or from the client."""

from msgspec import Struct

from afterlog.model.records import MAX_COUNT, Count, Usage


class CacheWrites(Struct, gc=False):
    """The part of `usage` that splits cache writes by how long they are kept."""

    ephemeral_1h_input_tokens: Count | None = None


class AnthropicUsage(Struct, gc=False):
    """The `usage` object. Its counts include all `iterations` but compactions and advisors."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: CacheWrites | None = None
    speed: str | None = None
    service_tier: str | None = None
    iterations: "list[AnthropicUsage] | None" = None
    type: str | None = None
    model: str | None = None

    def price_modifiers(self) -> dict[str, str]:
        """Return the speed and service tier, where they are not standard. They affect the price."""
        fields = {"speed": self.speed, "service_tier": self.service_tier}
        return {key: value for key, value in fields.items() if value and value != "standard"}

    def usage(self, *, partial: bool = False) -> Usage:
        """Return the usage of the reply's own model, including compactions."""
        counts = self._counts()
        for step in self.iterations or ():
            if step.type == "compaction":
                pairs = zip(counts, step._counts(), strict=True)
                counts = [
                    min((count or 0) + extra, MAX_COUNT) if extra else count
                    for count, extra in pairs
                ]
        uncached, output, read, written, written_1h = counts
        return Usage(uncached, output, read, written, written_1h, partial)

    def advisors(self) -> list[tuple[str | None, Usage]]:
        """Return the model and usage of each call that the server made to an advisor model."""
        steps = self.iterations or ()
        return [(step.model, step.usage()) for step in steps if step.type == "advisor_message"]

    def _counts(self) -> list[int | None]:
        return [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
            self.cache_creation.ephemeral_1h_input_tokens if self.cache_creation else None,
        ]
