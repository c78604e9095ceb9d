"""A rollout's model calls. Nothing marks where one begins, and only its usage where it ends."""

from msgspec import Struct, field

from afterlog.formats.agents.codex.rows import Counters, Tokens
from afterlog.formats.source import Source
from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.model.ids import derive_span_id


class Tally(Struct, omit_defaults=True):
    """`counter` is the thread's own, which can restart. `has_turns` is set once one is marked."""

    tier: str | None = None
    turn_id: str | None = None
    counter: Tokens = field(default_factory=Tokens)
    restarts: int = 0
    has_turns: bool = False
    has_usage_records: bool = False


class Calls:
    """The first generation has no usage. There, the reader sets `answered` when a call is over."""

    def __init__(
        self, source: Source, talk: Conversation, tally: Tally, provider: str | None
    ) -> None:
        self.answered = False
        self._source, self._talk, self._tally, self._provider = source, talk, tally, provider
        self._usage_came_first = self._from_counter = False

    def speaking(self, at: int | None) -> ModelCall:
        """The call that an item of the model's belongs to."""
        talk, call = self._talk, self._talk.call
        if not call or self.answered or (call.usage and not self._usage_came_first):
            call = self._begin(at)
        else:
            # Some versions write usage on time, and the reply only once its tools have run.
            talk.tick(None if self._usage_came_first else at)
        call.heard(call.last + 1 if self._usage_came_first else talk.at.now)
        return call

    def take_record(self, tokens: Tokens, response: str | None, at: int | None) -> ModelCall:
        self._tally.has_usage_records = True
        return self._count(tokens, response or str(at), at, record=True)

    def take_counters(self, info: Counters | None, at: int | None) -> None:
        """The counter is often written again unchanged, and then there was no call."""
        tally = self._tally
        if not (info and (counter := info.total_token_usage)):
            return
        before, tally.counter = tally.counter, counter
        if counter.total < before.total:
            before, tally.restarts = Tokens(), tally.restarts + 1
        last = info.last_token_usage or counter.since(before)
        moved = counter.total != before.total and (last.input_tokens or last.output_tokens)
        if moved and not tally.has_usage_records:
            reading = f"{tally.turn_id} {tally.restarts} {counter.total}"
            self._count(last, derive_span_id(self._talk.span, reading), at, record=False)

    def _count(self, tokens: Tokens, key: str, at: int | None, *, record: bool) -> ModelCall:
        call = self._talk.call
        if not call or (call.usage and call.id != key and not (record and self._from_counter)):
            call = self._begin(at)
            self._usage_came_first = not self._tally.has_turns
            call.heard(self._talk.at.now)
        call.id, call.shared, call.is_whole = key, True, True
        self._from_counter = not record
        call.count(tokens.usage())
        return call

    def _begin(self, at: int | None) -> ModelCall:
        self._source.pin()
        self._talk.tick(at)
        self._usage_came_first = self.answered = False
        call = self._talk.ask()
        call.facts |= {"provider": self._provider, "service_tier": self._tally.tier}
        return call
