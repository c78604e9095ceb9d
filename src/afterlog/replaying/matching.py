"""Finding the recorded call that a request repeats, and the words in which the two differ."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import get_args

from msgspec import Struct

from afterlog.analysis.text_diff import Words, changed_words, excerpt
from afterlog.replaying.conversations import Conversation, Entry, Kind
from afterlog.replaying.recording import RecordedCall


class Change(Struct, frozen=True):
    """How a request differs from a recorded call.

    Attributes:
        call: The recorded call's number.
        what: A clause, such as "the system prompt changed".
        words: The changed words, with the recording's as `-` and the program's as `+`.
        always_departs: If not, it is a departure only in a strict replay.
    """

    call: int
    what: str
    words: tuple[Words, ...] = ()
    always_departs: bool = False


class Matcher:
    """The recorded calls, and which of them have not been used."""

    def __init__(self, conversations: dict[RecordedCall, Conversation]) -> None:
        self.conversations = conversations
        self.unused = dict.fromkeys(conversations)
        self._by_key: defaultdict[object, dict[RecordedCall, None]] = defaultdict(dict)
        self._compared: set[object] = set()
        # If the program gave up waiting for a call and made it again, the second gives the reply.
        for call in sorted(conversations, key=lambda c: c.is_optional and not c.has_response):
            for key in conversations[call].lookup_keys():
                self._by_key[key][call] = None

    def use(self, call: RecordedCall) -> None:
        self.unused.pop(call, None)
        for key in self.conversations[call].lookup_keys():
            self._by_key[key].pop(call, None)

    def find(self, request: Conversation) -> RecordedCall | None:
        """Return the unused call with the same conversation. Of several, the closest."""
        groups = [self._by_key.get(key, {}) for key in request.lookup_keys()]
        for calls in (*groups, self.unused):  # a call in which a secret was masked has other keys
            if call := self.closest(request, self.among(request, calls)):
                return call
        return None

    def among(self, request: Conversation, calls: Iterable[RecordedCall]) -> Iterator[RecordedCall]:
        """Yield those of some calls that have a request's conversation."""
        return (call for call in calls if _is_same(self.conversations[call], request))

    def closest(self, request: Conversation, calls: Iterable[RecordedCall]) -> RecordedCall | None:
        """Return the call that differs least from a request. Of several, the first."""
        best = None
        for call in calls:
            distance = _distance(self.conversations[call], request)
            if not any(distance):
                return call
            if not best or distance < best[0]:
                best = distance, call
        return best[1] if best else None

    def changes(self, call: RecordedCall, request: Conversation) -> Iterator[Change]:
        """Yield how a request differs from the call that it matches, unless an earlier one did."""
        recorded = self.conversations[call]
        for old, new in zip(recorded.turns, request.turns, strict=True):
            if old is not new and old.kind == "result" and self._is_new(old, new):
                tool = _tool_name(recorded, old)
                if new.error is not None and old.error is None:
                    yield Change(call.number, f"{tool} now fails", diff([old], [new]), True)
                elif not old.matches(new):
                    yield Change(call.number, f"the result of {tool} changed", diff([old], [new]))
        gone, added = _unmatched(recorded.setup, request.setup)
        for kind in get_args(Kind):
            before, after = ([e for e in side if e.kind == kind] for side in (gone, added))
            if (before or after) and self._is_new(*before, None, *after):
                yield Change(call.number, f"the {kind} changed", diff(before, after))

    def difference(self, call: RecordedCall, request: Conversation) -> Change:
        """Return the first way in which a request has not a call's conversation."""
        recorded = self.conversations[call]
        for what in ("api", "model"):
            if (old := getattr(recorded, what)) != (new := getattr(request, what)):
                words = Words("-", old), Words("+", new)
                return Change(call.number, f"the {what.replace('api', 'API')} changed", words, True)
        for before, after in zip_longest(recorded.turns, request.turns):
            if not (before and after):
                what = f"a {(before or after).kind} is {'missing' if before else 'new'}"
            elif not _is_same_turn(before, after):
                what = f"the {before.kind} changed"
            else:
                continue
            return Change(
                call.number, what, diff(filter(None, [before]), filter(None, [after])), True
            )
        changed = diff(*_unmatched(recorded.setup, request.setup))
        return Change(call.number, "the system prompt and the tool list changed", changed, True)

    def _is_new(self, *entries: Entry | None) -> bool:
        is_new = entries not in self._compared
        self._compared.add(entries)
        return is_new


def diff(old: Iterable[Entry], new: Iterable[Entry]) -> tuple[Words, ...]:
    """Return the changed words of some entries, with a little of what is around them."""
    before, after = ("\n".join(entry.text for entry in side) for side in (old, new))
    return tuple(excerpt(changed_words(before, after)))


def _is_same(recorded: Conversation, request: Conversation) -> bool:
    """Whether two requests are the same step of one conversation.

    A side call, such as for a title, repeats the user's words, but with other instructions and with
    no tools.
    """
    if recorded[:2] != request[:2] or len(recorded.turns) != len(request.turns):
        return False
    if not all(map(_is_same_turn, recorded.turns, request.turns)):
        return False
    had_tools, has_tools = (
        any(entry.kind == "tool list" for entry in side.setup) for side in (recorded, request)
    )
    if had_tools == has_tools:
        return True
    gone, added = _unmatched(recorded.setup, request.setup)
    return all(entry.kind != "system prompt" for entry in gone + added)


def _is_same_turn(old: Entry, new: Entry) -> bool:
    return old is new or old.kind == new.kind == "result" or old.matches(new)


def _unmatched(old: list[Entry], new: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """Return the entries of each side that the other does not have."""
    old_texts, new_texts = ({entry.text for entry in side} for side in (old, new))
    gone = [entry for entry in old if entry.text not in new_texts]
    added = [entry for entry in new if entry.text not in old_texts]
    return (
        [entry for entry in gone if not any(map(entry.matches, added))],
        [entry for entry in added if not any(other.matches(entry) for other in gone)],
    )


def _distance(recorded: Conversation, request: Conversation) -> tuple[int, ...]:
    """Return a sort key: the API, then how many words differ, then what differs only by chance."""
    old, new = ({*side.turns, *side.setup} for side in (recorded, request))
    old_words, new_words = (
        set[str]().union(*(entry.words for entry in side)) for side in (old - new, new - old)
    )
    words = len(old_words ^ new_words) + (recorded.model != request.model)
    texts = {entry.text for entry in old - new} ^ {entry.text for entry in new - old}
    return recorded.api != request.api, words, len(texts), len(old ^ new)


def _tool_name(conversation: Conversation, result: Entry) -> str:
    """Return the name of the tool that gave a result: by its id, or else by its place."""
    earlier = conversation.turns[: conversation.turns.index(result)]
    calls = [turn for turn in earlier if turn.kind == "tool call"]
    place = sum(turn.kind == "result" for turn in earlier)
    named = [call for call in calls if result.call_id and call.call_id == result.call_id]
    return next((call.text.partition(" ")[0] for call in named[-1:] or calls[place:]), "a tool")
