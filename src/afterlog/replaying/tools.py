"""Traced tools in a replay: answering them from the recording, or noticing that one now fails."""

import builtins
import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, get_type_hints

import msgspec

from afterlog.analysis.text_diff import Words
from afterlog.model.errors import ReplayMismatch
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.recording.traced_calls import Function, OpenSpan
from afterlog.render.text import plain_text
from afterlog.replaying.conversations import Entry
from afterlog.replaying.folders import UnsafeFolderError
from afterlog.replaying.matching import Change, diff
from afterlog.replaying.player import Player
from afterlog.replaying.replies import NotWholeError
from afterlog.replaying.report import departure_view
from afterlog.storage.json_values import to_json_fields


class Tools:
    """Chooses what runs in place of a traced function. See `traced_calls.STAND_INS`.

    Args:
        answered: The names of the functions to answer from the recording, or True for all tools.
    """

    def __init__(self, player: Player, answered: bool | Collection[str]) -> None:
        self._player, self._answered = player, answered
        recording = player.recording
        self._trace = Trace(recording.run, recording.spans, [])
        self._unused: defaultdict[str, list[Span]] = defaultdict(list)
        self._arguments: dict[str, Entry] = {}
        for span in sorted(recording.spans, key=lambda span: span.start_us):
            self._unused[span.name].append(span)

    def __call__(
        self, step: OpenSpan, function: Function, arguments: dict[str, Any], is_async: bool
    ) -> Function:
        names, player = self._answered, self._player
        is_answered = step.kind == "tool" and names if type(names) is bool else step.name in names
        if not (is_answered or step.kind == "tool"):
            return function
        with player.lock:
            player.start()
            asked = self._entry(step.name, to_json_fields(arguments))
            span = self._take(step.name, asked)
            goes_live_next = player.is_live(player.next_number())
            if player.outcome.live or (goes_live_next and not (span and is_answered)):
                return function
            if not is_answered:
                is_watched = span and span.status == "ok"
                return self._watched(step.name, function, is_async) if is_watched else function
            if not span:
                closest = [self._asked(other) for other in self._unused[step.name][:1]]
                what = f"the recording has no such call of {step.name}"
                raise self._departure(what, diff(closest, [asked]))
            player.skip({inner.id for inner in self._trace.subtree(span)})
            return _returning(self._result(span, function), is_async)

    def _entry(self, name: str, arguments: Any) -> Entry:
        masked = self._player.masker.value(arguments)
        return self._player.reader.entry("tool call", masked, name=name)

    def _asked(self, span: Span) -> Entry:
        if span.id not in self._arguments:
            self._arguments[span.id] = self._entry(span.name, span.data.get("input") or {})
        return self._arguments[span.id]

    def _take(self, name: str, asked: Entry) -> Span | None:
        """Return the first unused call with these arguments, or else with ones like them."""
        spans = self._unused[name]
        for is_match in (lambda entry: entry is asked, lambda entry: entry.matches(asked)):
            for index, span in enumerate(spans):
                if is_match(self._asked(span)):
                    return spans.pop(index)
        return None

    def _result(self, span: Span, function: Function) -> Any:
        """Return a recorded result, as the type that the function declares, or raise its error."""
        if span.status == "error":
            raise _exception(span.data.get("full_error") or span.error or "", function)
        try:
            if span.status != "ok":
                raise NotWholeError("was never recorded")
            output = self._player.replies.value(span.data, "output").get("output")
            return _as_declared(output, function)
        except (NotWholeError, UnsafeFolderError) as error:
            raise self._departure(f"the result of {span.name} {error}") from None
        except (ValueError, TypeError) as error:
            what = f"the result of {span.name} does not fit its declared type ({error})"
            raise self._departure(what) from None

    def _watched(self, name: str, function: Function, is_async: bool) -> Function:
        @contextmanager
        def noting_failure() -> Iterator[None]:
            try:
                yield
            except Exception as error:
                reason = self._player.masker.text(f"{type(error).__name__}: {error}")
                self._departure(f"{name} now fails", (Words("+", reason[:300]),))
                raise

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with noting_failure():
                return await function(*args, **kwargs)

        return awaited if is_async else noting_failure()(function)

    def _departure(self, what: str, words: tuple[Words, ...] = ()) -> ReplayMismatch:
        """Stop the replay, and return the error that says so."""
        with self._player.lock:
            self._player.depart(Change(self._player.next_number(), what, words))
            return ReplayMismatch(plain_text(departure_view(self._player.outcome)))


def _returning(result: Any, is_async: bool) -> Function:
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return result

    return awaited if is_async else lambda *args, **kwargs: result


def _as_declared(value: Any, function: Function) -> Any:
    """Convert a JSON value to a function's return type, such as a dataclass or a Pydantic model."""
    try:
        declared = get_type_hints(function).get("return", Any)
    except (NameError, TypeError):  # the annotation names what is imported only for a type checker
        return value
    return msgspec.convert(value, declared, str_keys=True, dec_hook=_construct)


def _construct(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if issubclass(kind, os.PathLike):
        return kind(value)
    raise TypeError(f"{kind.__name__} cannot be made from JSON")


def _exception(error: str, function: Function) -> Exception:
    """Return an exception like a recorded one: of its class, if the function's module has that."""
    name, _, message = error.partition(": ")
    module = sys.modules.get(getattr(inspect.unwrap(function), "__module__", ""))
    known = getattr(module, name, None) or getattr(builtins, name, None)
    base = known if isinstance(known, type) and issubclass(known, Exception) else Exception
    methods = {"__init__": Exception.__init__, "__str__": Exception.__str__}
    made: Exception = type(name, (base,), methods)(message)
    return made
