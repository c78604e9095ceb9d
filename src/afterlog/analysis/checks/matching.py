"""Finds the spans and events of a run that match a rule's selector."""

import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from typing import Any

import msgspec

from afterlog.analysis.checks.rules import Match, Selector
from afterlog.analysis.evidence import quote, quote_span
from afterlog.analysis.roles import Resolve, Roles
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import NOT_STORED, is_ref, one_line, text_of

Step = Span | Event

_RESULT_KEYS = ("output", "result", "traceback")
_ROLE_DESCRIPTIONS = {"edit": "an edit of code", "verify": "a test, lint or verify step"}


class NotStoredError(Exception):
    """A selector needs content of this step that was not stored."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Matcher:
    """Applies selectors to one run."""

    def __init__(self, trace: Trace, roles: Roles, resolve: Resolve) -> None:
        self._trace = trace
        self._roles = roles
        self._resolve = resolve

    def find(self, selector: Selector) -> list[Step]:
        """Return the matching steps in order of start. Raise NotStoredError if it can't tell."""
        steps: list[Step]
        if isinstance(selector, str):
            steps = [*self._spans(Match(name=selector)), *self._events(Match(event=selector))]
        else:
            steps = [*self._events(selector)] if selector.event else [*self._spans(selector)]
        return sorted(steps, key=time_range)

    def successes(self, selector: Selector) -> list[Step]:
        """Return the matching steps that succeeded, or all if the selector names a status."""
        steps = self.find(selector)
        if isinstance(selector, Match) and selector.status:
            return steps
        return [step for step in steps if isinstance(step, Event) or self._roles.passed(step)]

    def doubtful_checks(self, selector: Selector) -> list[Step]:
        """Return the matching checks that ended without an error, but may not have passed."""
        spans = (step for step in self.find(selector) if isinstance(step, Span))
        ran = (span for span in spans if span.status == "ok" and not span.data.get("skipped"))
        return [span for span in ran if span.check_kinds and not span.check]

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
                and self._matches_content(match, span)
                and self._has_role(match.does, span)
            ):
                yield span

    def _events(self, match: Match) -> Iterator[Event]:
        matches = glob(match.event)
        return (
            event
            for event in self._trace.events
            if matches(event.type) and self._matches_content(match, event)
        )

    def _has_role(self, role: str | None, span: Span) -> bool:
        if role and self._roles.is_hidden_command(span):
            raise NotStoredError(span)
        if role == "edit":
            return bool(self._roles.edited_files(span))
        return role is None or self._roles.is_check(span)

    def _matches_content(self, match: Match, step: Step) -> bool:
        """Return whether the step satisfies the selector's `data` and `contains`."""
        if not (match.data or match.contains):
            return True
        request = {key: value for key, value in step.data.items() if key not in _RESULT_KEYS}
        request = self._resolve(request)
        tool_input = request.get("input")
        fields = step.data | request | (tool_input if type(tool_input) is dict else {})
        for key, wanted in match.data.items():
            value = self._resolve(fields.get(key, tool_input if tool_input == NOT_STORED else None))
            if value == NOT_STORED or is_ref(value):
                raise NotStoredError(step)
            if value is None or not glob(text_of(wanted))(text_of(value)):
                return False
        if match.contains:
            texts = [
                step.name if isinstance(step, Span) else step.summary or "",
                *_strings_in(request),
            ]
            if any(match.contains.lower() in text.lower() for text in texts):
                return True
            if NOT_STORED in texts:
                raise NotStoredError(step)
        return not match.contains


def time_range(step: Step) -> tuple[int, int]:
    """Return a step's start and end in microseconds. For an event they are the same."""
    return (step.start_us, step.end_us) if isinstance(step, Span) else (step.ts_us, step.ts_us)


def quote_step(step: Step) -> str:
    """Return a span's name and argument, or an event's type, in backticks."""
    return quote_span(step) if isinstance(step, Span) else quote(step.type)


def describe_selector(selector: Selector) -> str:
    """Return a selector as a phrase for a message."""
    if isinstance(selector, str):
        return quote(selector)
    keys = msgspec.to_builtins(selector)
    fields = keys.pop("data", {})
    if subject := keys.pop("name", None) or keys.pop("event", None):
        head = quote(subject)
    else:
        head = _ROLE_DESCRIPTIONS.get(keys.pop("does", "")) or f"any {keys.pop('kind', 'span')}"
    pairs = (*keys.items(), *fields.items())
    rest = ", ".join(f"{key} = {one_line(value, 60)}" for key, value in pairs)
    return f"{head} ({rest})" if rest else head


def glob(pattern: str | None) -> Callable[[str | None], bool]:
    """Compile a glob that ignores case, with only `*` and `?` special. None matches anything."""
    if pattern is None:
        return lambda text: True
    matches = re.compile(translate(pattern.replace("[", "[[]")), re.IGNORECASE).match
    return lambda text: text is not None and matches(text) is not None


def _strings_in(value: Any) -> Iterator[str]:
    """Yield every string in a value. A list of strings is joined, to match as a command line."""
    if is_ref(value):
        yield NOT_STORED
    elif type(value) is list and all(type(item) is str for item in value):
        yield " ".join(value)
    elif type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _strings_in(item)
    elif type(value) is str:
        yield value
