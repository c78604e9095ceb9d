"""Finding the model calls in a rollout. Nothing marks a call's start, and only usage its end."""

from collections.abc import Callable

from msgspec import Struct, field

from afterlog.formats.agents.codex.rows import Counters, Tokens
from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.model.ids import derive_span_id


class UsageState(Struct, omit_defaults=True):
    """What is saved between imports about usage. The field names are stored.

    Attributes:
        tier: The service tier.
        turn_id: The turn in progress.
        counter: The thread's running total of tokens.
        restarts: How often that total has gone back to zero.
        has_turns: Whether the rollout marks the start of turns.
        has_usage_records: Whether this turn has usage records, which replace the running total.
    """

    tier: str | None = None
    turn_id: str | None = None
    counter: Tokens = field(default_factory=Tokens)
    restarts: int = 0
    has_turns: bool = False
    has_usage_records: bool = False


class ModelCalls:
    """Decides where one model call ends and the next begins.

    The oldest rollouts have no usage. For those, the reader sets `call_is_over`. `checkpoint` is
    called where each call begins.
    """

    def __init__(
        self,
        checkpoint: Callable[[], None],
        conversation: Conversation,
        state: UsageState,
        provider: str | None,
    ) -> None:
        self.call_is_over = False
        self._checkpoint, self._conversation = checkpoint, conversation
        self._state, self._provider = state, provider
        self._usage_came_first = self._from_counter = False

    def call_for_output(self, at: int | None) -> ModelCall:
        """Return the call that a piece of the model's output belongs to, starting one if needed."""
        conversation, call = self._conversation, self._conversation.call
        if not call or self.call_is_over or (call.usage and not self._usage_came_first):
            call = self._start_call(at)
        else:
            # Some versions write usage on time, and the reply only once its tools have run.
            conversation.advance_clock(None if self._usage_came_first else at)
        call.note_output(call.last + 1 if self._usage_came_first else conversation.state.now)
        return call

    def on_usage_record(self, tokens: Tokens, response: str | None, at: int | None) -> ModelCall:
        """Add the usage of one response to its call, and return the call."""
        self._state.has_usage_records = True
        return self._add_usage(tokens, response or str(at), at, is_record=True)

    def on_token_count(self, info: Counters | None, at: int | None) -> None:
        """Add the usage since the last running total.

        An unchanged total means there was no call.
        """
        state = self._state
        if not (info and (counter := info.total_token_usage)):
            return
        before, state.counter = state.counter, counter
        if counter.total < before.total:
            before, state.restarts = Tokens(), state.restarts + 1
        last = info.last_token_usage or counter.since(before)
        has_changed = counter.total != before.total and (last.input_tokens or last.output_tokens)
        if has_changed and not state.has_usage_records:
            reading = f"{state.turn_id} {state.restarts} {counter.total}"
            self._add_usage(
                last, derive_span_id(self._conversation.span, reading), at, is_record=False
            )

    def _add_usage(self, tokens: Tokens, key: str, at: int | None, *, is_record: bool) -> ModelCall:
        call = self._conversation.call
        if not call or (call.usage and call.id != key and not (is_record and self._from_counter)):
            call = self._start_call(at)
            self._usage_came_first = not self._state.has_turns
            call.note_output(self._conversation.state.now)
        call.id, call.shared, call.is_complete = key, True, True
        self._from_counter = not is_record
        call.add_usage(tokens.usage())
        return call

    def _start_call(self, at: int | None) -> ModelCall:
        self._checkpoint()
        self._conversation.advance_clock(at)
        self._usage_came_first = self.call_is_over = False
        call = self._conversation.start_call()
        call.facts |= {"provider": self._provider, "service_tier": self._state.tier}
        return call
