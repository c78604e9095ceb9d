"""The totals by model that Copilot CLI writes when it exits.

Older versions give a call only its output tokens. Their input and cached tokens are known only from
these totals, and are put on one `usage` span for each model.
"""

from msgspec import Struct

from afterlog.formats.agents.copilot.rows import ModelMetrics, to_usd
from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.model.ids import derive_span_id
from afterlog.model.records import UPDATE, Usage

_Figures = dict[str, list[int]]
"""By model: its calls, its charge in billionths of a credit, and then `Tokens.counts`."""

_TOKEN_NAMES = ("input", "output", "cache_read", "cache_write")


def figures_of(metrics: dict[str, ModelMetrics]) -> _Figures:
    """Return the totals of an exit as numbers that can be added and subtracted."""
    return {
        model: [totals.requests.count, round(totals.total_nano_aiu or 0), *totals.usage.counts]
        for model, totals in metrics.items()
    }


class Totals(Struct):
    """Adds up the totals of a session's exits.

    Attributes:
        written: The totals that the CLI last wrote.
        whole: The totals of the whole session.
        is_fork: Whether the totals may include calls of the session that this was copied from.
    """

    written: _Figures = {}
    whole: _Figures = {}
    is_fork: bool = False

    def add(
        self,
        conversation: Conversation,
        key: str,
        metrics: dict[str, ModelMetrics],
        calls: list[ModelCall],
    ) -> None:
        """Read the totals of an exit.

        Args:
            conversation: The session's.
            key: Identifies the event.
            metrics: The totals.
            calls: The calls since the CLI started.
        """
        written = figures_of(metrics)
        is_running_total = self._goes_on(written, len(calls))
        for model, figures in written.items():
            if is_running_total and model in self.written:
                figures = [a - b for a, b in zip(figures, self.written[model], strict=True)]
            before = self.whole.get(model, [0] * len(figures))
            self.whole[model] = [a + b for a, b in zip(before, figures, strict=True)]
            own = [call for call in calls if len(written) == 1 or call.model == model]
            if not (self.is_fork and figures[0] > len(own)):
                _add_missing_tokens(conversation, key, model, figures, own)
        self.written = written
        charged = sum(figures[1] for figures in self.whole.values())
        if charged and not self.is_fork:
            models = {
                model: {"cost_usd": to_usd(charge), **dict(zip(_TOKEN_NAMES, counts, strict=True))}
                for model, (_, charge, *counts) in self.whole.items()
            }
            conversation.state_usage(to_usd(charged), models)

    def _goes_on(self, written: _Figures, new_calls: int) -> bool:
        """Return whether these totals include the last. Older versions start again on a resume."""
        for model, before in self.written.items():
            if any(a < b for a, b in zip(written.get(model, [-1]), before, strict=False)):
                return False
        count = sum(figures[0] for figures in written.values())
        earlier = sum(figures[0] for figures in self.written.values())
        return abs(count - earlier - new_calls) <= abs(count - new_calls)


def _add_missing_tokens(
    conversation: Conversation, key: str, model: str, figures: list[int], calls: list[ModelCall]
) -> None:
    """Add the tokens that a model's calls lack, and mark those calls' counts as whole."""
    count, _, uncached, output, read, written = figures
    calls = calls[-count:] if count else []  # a rewind drops the earlier ones from the totals
    has_own_counts = any(call.usage and not call.usage.partial for call in calls)
    if has_own_counts or not (calls and uncached + read + written):
        return
    spans = conversation.spans
    for call in calls:
        spans.add(UPDATE, call.span, call.last, usage=Usage())
        output -= (call.usage and call.usage.output) or 0
    spans.end(
        derive_span_id("usage", key, model),
        calls[-1].last,
        parent=conversation.span,
        kind="step",
        name="usage",
        usage=Usage(uncached, max(0, output), read, written),
        data={"model": model, "covers_calls": count, "aside": True},
    )
