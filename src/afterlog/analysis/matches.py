"""Finding the fields of a span or an event that contain a phrase."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from afterlog.model.lists import LinkedList, SharedList
from afterlog.model.phrase import Phrase
from afterlog.model.rows import Event, Span
from afterlog.model.values import REF, is_ref

Excerpt = tuple[str, str, str]
Resolve = Callable[[Any], Any]

_MAX_LIST_DEPTH = 64


class Match(NamedTuple):
    """One match. `field` is a path, such as `input[2].content`."""

    field: str
    excerpt: Excerpt
    artifact: str | None = None


class Matcher:
    """Finds the first match in each field and artifact.

    `structure` resolves references to lists and objects only, and `content` resolves any. A chat
    history has the same messages and long texts in every call, so each of those is read once.
    """

    def __init__(self, phrase: Phrase, structure: Resolve, content: Resolve) -> None:
        self._excerpt, self._structure, self._content = phrase.excerpt, structure, content
        self._content_matches: dict[tuple[str, str], Excerpt | None] = {}
        self._depth = 0

    def in_span(self, span: Span) -> Iterator[Match]:
        findings = [text for f in span.findings or () for text in (f.rule, f.message)]
        yield from self._in_fields({"name": span.name, "error": span.error}, span.data)
        if match := self._first_match("", findings):
            yield Match("findings", match.excerpt)
        for artifact in span.artifacts:
            match = self._first_match("", self._structure(artifact.value))
            if excerpt := (match and match.excerpt) or self._excerpt(artifact.name):
                yield Match("artifact", excerpt, artifact.name)

    def in_event(self, event: Event) -> Iterator[Match]:
        return self._in_fields({"type": event.type, "summary": event.summary}, event.data)

    def _in_fields(self, envelope: dict[str, Any], data: dict[str, Any]) -> Iterator[Match]:
        fields = dict(self._structure(data))
        for key, value in envelope.items():
            # What was too long for the envelope is cut there, and whole in the data.
            full_value = fields.pop(f"full_{key}", None)
            if match := self._first_match(key, full_value) or self._first_match(key, value):
                yield match
        for key, value in fields.items():
            if match := self._first_match(key, value):
                yield match
            elif excerpt := self._excerpt(key):
                yield Match(key, excerpt)

    def _first_match(self, field: str, value: Any) -> Match | None:
        stack = [(field, value)]
        while stack:
            path, value = stack.pop()
            if is_ref(value):
                excerpt = self._in_content(value)
            elif type(value) is SharedList:
                if match := self._in_list(value.items):
                    return Match(path + match.field, match.excerpt)
                continue
            elif type(value) is dict:
                for key, item in reversed(value.items()):
                    stack += (path, key), (f"{path}.{key}", item)
                continue
            elif type(value) is list:
                stack += reversed([(f"{path}[{i}]", item) for i, item in enumerate(value)])
                continue
            elif value is None or type(value) is bool:
                continue
            else:
                excerpt = self._excerpt(str(value))
            if excerpt:
                return Match(path, excerpt)
        return None

    def _in_list(self, items: LinkedList) -> Match | None:
        def first_so_far(match: Match | None, start: LinkedList) -> Match | None:
            return match or self._first_match(f"[{start.length - 1}]", self._structure(start.last))

        if self._depth > _MAX_LIST_DEPTH:  # only a damaged list holds itself
            return None
        self._depth += 1
        try:
            return items.fold(first_so_far, None, self)
        finally:
            self._depth -= 1

    def _in_content(self, ref: dict[str, Any]) -> Excerpt | None:
        key = str(ref[REF]), str(ref["sha256"])
        if key not in self._content_matches:
            self._content_matches[key] = self._excerpt(_as_text(self._content(ref)))
        return self._content_matches[key]


def _as_text(content: Any) -> str:
    if type(content) is bytes:
        try:
            return content.decode()
        except UnicodeDecodeError:
            return ""
    return str(content.get("preview", "") if is_ref(content) else content)
