"""The spans and events of a run that a rule's selector picks."""

import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from typing import Any

import msgspec

from afterlog.analysis.checks.rules import Match, Selector
from afterlog.analysis.evidence import Resolve, quoted, title
from afterlog.analysis.roles import Roles
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import NOT_STORED, is_ref, one_line, text_of

Step = Span | Event

_NOT_ASKED = ("output", "result", "traceback")
_DOING = {"edit": "an edit of code", "verify": "a test, lint or verify step"}


class NotStoredError(Exception):
    """A selector asks about content that was not kept."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Matcher:
    def __init__(self, trace: Trace, roles: Roles, resolve: Resolve) -> None:
        self._trace = trace
        self._roles = roles
        self._resolve = resolve

    def find(self, selector: Selector) -> list[Step]:
        """In the order in which they began. Raises NotStoredError."""
        found: list[Step]
        if isinstance(selector, str):
            found = [*self._spans(Match(name=selector)), *self._events(Match(event=selector))]
        else:
            found = [*self._events(selector)] if selector.event else [*self._spans(selector)]
        return sorted(found, key=times)

    def successes(self, selector: Selector) -> list[Step]:
        """Those that succeeded, unless the selector asks for a status of its own."""
        found = self.find(selector)
        if isinstance(selector, Match) and selector.status:
            return found
        return [step for step in found if isinstance(step, Event) or self._roles.passed(step)]

    def _spans(self, match: Match) -> Iterator[Span]:
        name, agent, stage = map(glob, (match.name, match.agent, match.stage))
        for span in self._trace.spans:
            if (
                span.id != SYNTHETIC_ROOT_ID
                and match.kind in (None, span.kind)
                and match.status in (None, span.status)
                and name(span.name)
                and agent(span.agent)
                and stage(span.stage)
                and self._holds(match, span)
                and self._does(match.does, span)
            ):
                yield span

    def _events(self, match: Match) -> Iterator[Event]:
        fits = glob(match.event)
        return (e for e in self._trace.events if fits(e.type) and self._holds(match, e))

    def _does(self, role: str | None, span: Span) -> bool:
        if role and self._roles.hidden(span):
            raise NotStoredError(span)
        if role == "edit":
            return bool(self._roles.edited(span))
        return role is None or self._roles.verifies(span)

    def _holds(self, match: Match, step: Step) -> bool:
        if not (match.data or match.contains):
            return True
        asked = {key: value for key, value in step.data.items() if key not in _NOT_ASKED}
        asked = self._resolve(asked)
        given = asked.get("input")
        fields = step.data | asked | (given if type(given) is dict else {})
        for key, wanted in match.data.items():
            value = self._resolve(fields.get(key, given if given == NOT_STORED else None))
            if value == NOT_STORED or is_ref(value):
                raise NotStoredError(step)
            if value is None or not glob(text_of(wanted))(text_of(value)):
                return False
        if match.contains:
            texts = [step.name if isinstance(step, Span) else step.summary or "", *_texts(asked)]
            if any(match.contains.lower() in text.lower() for text in texts):
                return True
            if NOT_STORED in texts:
                raise NotStoredError(step)
        return not match.contains


def times(step: Step) -> tuple[int, int]:
    return (step.start_us, step.end_us) if isinstance(step, Span) else (step.ts_us, step.ts_us)


def title_of(step: Step) -> str:
    return title(step) if isinstance(step, Span) else quoted(step.type)


def describe(selector: Selector) -> str:
    if isinstance(selector, str):
        return quoted(selector)
    keys = msgspec.to_builtins(selector)
    fields = keys.pop("data", {})
    if subject := keys.pop("name", None) or keys.pop("event", None):
        head = quoted(subject)
    else:
        head = _DOING.get(keys.pop("does", "")) or f"any {keys.pop('kind', 'span')}"
    pairs = (*keys.items(), *fields.items())
    rest = ", ".join(f"{key} = {one_line(value, 60)}" for key, value in pairs)
    return f"{head} ({rest})" if rest else head


def glob(pattern: str | None) -> Callable[[str | None], bool]:
    """Only `*` and `?` are special, and letter case does not matter."""
    if pattern is None:
        return lambda text: True
    fits = re.compile(translate(pattern.replace("[", "[[]")), re.IGNORECASE).match
    return lambda text: text is not None and fits(text) is not None


def _texts(value: Any) -> Iterator[str]:
    """Every piece of text in a value. A list of words is also read as the line that it makes."""
    if is_ref(value):
        yield NOT_STORED
    elif type(value) is list and all(type(item) is str for item in value):
        yield " ".join(value)
    elif type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _texts(item)
    elif type(value) is str:
        yield value
