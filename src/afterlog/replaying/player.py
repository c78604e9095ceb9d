"""Deciding what each request of a replay gets: a recorded reply, a refusal, or the real model."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from afterlog.config.settings import Privacy
from afterlog.formats.model_apis.answer import REPLAY_HEADER, Answer
from afterlog.formats.model_apis.encoders.response import encode_error
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.integrations.retries import stated_attempt
from afterlog.model.errors import UsageError
from afterlog.model.ids import short_id
from afterlog.model.times import now
from afterlog.render.text import plain_text
from afterlog.render.units import plural
from afterlog.replaying.conversations import Conversation, ConversationReader
from afterlog.replaying.dates import Today
from afterlog.replaying.folders import Move, UnsafeFolderError
from afterlog.replaying.live import CannotGoLiveError, check_can_go_live, with_model
from afterlog.replaying.matching import Change, Matcher, diff
from afterlog.replaying.recording import RecordedCall, Recording
from afterlog.replaying.replies import NotWholeError, Replies
from afterlog.replaying.report import Outcome, departure_view
from afterlog.storage.masking.masker import masker_for


class Options(NamedTuple):
    """See `afterlog.replay`."""

    strict: bool = False
    live_from: int | None = None
    model: str | None = None


class Player:
    """Answers the requests of one replay, from any thread. After a departure it refuses them all.

    Args:
        folder: The recorded folder that the working folder stands for.

    Raises:
        UsageError: The options do not fit the recording.
    """

    def __init__(
        self, recording: Recording, options: Options, privacy: Privacy, folder: str | None
    ) -> None:
        count = len(recording.calls)
        if options.model and options.live_from is None:
            raise UsageError(
                "Another model is only for live calls, so also give --live-from (in Python, "
                "live_from). A replay that is live from 1 asks it for every call."
            )
        if options.live_from is not None and not 1 <= options.live_from <= count + 1:
            raise UsageError(
                f"Run {short_id(recording.run.id)} has {plural(count, 'model call')}, "
                f"so a replay can go live from 1 to {count + 1}."
            )
        self.recording, self.options, self.folder = recording, options, folder
        self.outcome = Outcome(recording)
        self.lock = threading.RLock()
        self.masker = masker_for(privacy)
        self._attempts_left: Counter[RecordedCall] = Counter()
        self._is_started = False

    def start(self) -> None:
        """Take the working folder for the recorded one, unless the replay has started already."""
        if self._is_started:
            return
        calls = self.recording.calls
        move = Move(self.folder, os.getcwd())
        today = Today([now(), *(call.span.start_us for call in calls)])
        self.replies = Replies(move)
        self.reader = ConversationReader(move, today, self.masker, self.replies.old_ids)
        self._matcher = Matcher({call: self.reader.read(call.span.data) for call in calls})
        self._is_started = True

    def answer(self, request: ModelRequest) -> Answer | ModelRequest:
        """Return the answer to a request, or else the request to send live. It never raises."""
        with self.lock:
            try:
                self.start()
                if not self.outcome.departure and (decided := self._decide(request)):
                    return decided
            except CannotGoLiveError as error:
                self.depart(Change(self.next_number(), f"it cannot go live: {error}"))
            except Exception as error:  # or the request would go to the model
                self.depart(Change(self.next_number(), f"afterlog failed with {error!r}"))
            return self._refusal(request)

    def depart(self, change: Change) -> None:
        """Stop the replay, unless it has stopped already."""
        self.outcome.departure = self.outcome.departure or change

    def note(self, changes: Iterable[Change]) -> None:
        """Report some changes. Those that the options do not allow stop the replay."""
        for change in changes:
            if change.always_departs or (self.options.strict and not self.outcome.departure):
                self.depart(change)
            else:
                self.outcome.changes.append(change)

    def skip(self, spans: set[str]) -> None:
        """Count the model calls among some spans as used: a recorded result stands for them."""
        for call in self.recording.calls:
            if call.span.id in spans:
                self._matcher.use(call)

    def unused(self) -> list[RecordedCall]:
        """Return the calls that the program has yet to make before the replay ends or goes live."""
        calls = self._matcher.unused if self._is_started else self.recording.calls
        return [call for call in calls if not (call.is_optional or self.is_live(call.number))]

    def next_number(self) -> int:
        """Return the number of the first recorded call that has not been used."""
        calls = self._matcher.unused if self._is_started else self.recording.calls
        return next((call.number for call in calls), len(self.recording.calls) + 1)

    def is_live(self, number: int) -> bool:
        return self.options.live_from is not None and number >= self.options.live_from

    def finish(self) -> Outcome:
        """End the replay. If calls are left unused, it has departed."""
        with self.lock:
            if unused := self.unused():
                left = plural(len(unused), "recorded call")
                self.depart(Change(unused[0].number, f"the program ended with {left} unused"))
            return self.outcome

    def _decide(self, request: ModelRequest) -> Answer | ModelRequest | None:
        conversation, matcher = self.reader.read(request.fields()), self._matcher
        call = matcher.find(conversation)
        if failed := self._retried(request, conversation, call):
            return self._serve(failed, request)
        if self._goes_live(conversation, call):
            check_can_go_live(request)
            live = with_model(request, self.options.model) if self.options.model else request
            self.outcome.live += 1
            return live
        if not call:
            self.depart(self._why_unmatched(conversation))
            return None
        self.note(matcher.changes(call, conversation))
        if self.outcome.departure:
            return None
        self.replies.learn_ids(matcher.conversations[call], conversation)
        if answer := self._serve(call, request):
            matcher.use(call)
            self.outcome.served += 1
            if call.span.status == "error" and call.attempts > 1:
                self._attempts_left[call] = call.attempts - 1
        return answer

    def _retried(
        self, request: ModelRequest, conversation: Conversation, match: RecordedCall | None
    ) -> RecordedCall | None:
        """Return the call that a request tries again, if its next attempt failed too."""
        if match and (stated_attempt(request.headers)[0] or 1) == 1:
            return None
        if call := next(self._matcher.among(conversation, reversed(+self._attempts_left)), None):
            self._attempts_left[call] -= 1
        return call

    def _goes_live(self, conversation: Conversation, match: RecordedCall | None) -> bool:
        """A request that is not in the recording goes live if it replaces a call that would."""
        if self.options.live_from is None or match:
            return bool(match and self.is_live(match.number))
        if self.outcome.live or not self.unused():
            return True
        closest = self._matcher.closest(conversation, self._matcher.unused)
        return not closest or self.is_live(closest.number)

    def _serve(self, call: RecordedCall, request: ModelRequest) -> Answer | None:
        try:
            answer = self.replies.answer(call, request)
        except (NotWholeError, UnsafeFolderError) as error:
            self.depart(Change(call.number, f"its reply {error}"))
            return None
        return _marked(answer, call.span.id)

    def _why_unmatched(self, conversation: Conversation) -> Change:
        matcher = self._matcher
        closest = matcher.closest(conversation, matcher.unused)
        if repeated := next(matcher.among(conversation, matcher.conversations), None):
            what = f"the program repeats call {repeated.number} more often than it did"
        elif closest:
            return matcher.difference(closest, conversation)
        else:
            what = "the recording has no more calls"
        return Change(self.next_number(), what, diff([], conversation.turns[-1:]))

    def _refusal(self, request: ModelRequest) -> Answer:
        """Claude Code tries a 400 again with fewer features. Other clients try a 409 again."""
        is_claude_code = request.headers.get("user-agent", "").startswith("claude-cli")
        why = " ".join(plain_text(departure_view(self.outcome)).split())
        refusal = encode_error(request, 409 if is_claude_code else 400, f"replay_mismatch: {why}")
        return _marked(refusal, self.recording.run.id)


def _marked(answer: Answer, recorded: str) -> Answer:
    return answer._replace(headers={**answer.headers, REPLAY_HEADER: recorded})
