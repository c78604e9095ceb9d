"""Finds the words in which two spans' recorded values differ, apart from chance ids and times."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afterlog.analysis.alignment import Keys, align
from afterlog.analysis.calls import RESULT_FIELDS, request_of, without_remarks
from afterlog.analysis.chance import argument_without_chance, id_names, without_chance
from afterlog.analysis.folder_paths import path_pattern, spellings
from afterlog.analysis.media import hash_binary
from afterlog.analysis.text_diff import Words, changed_words, excerpt
from afterlog.model.labels import LABELS
from afterlog.model.lists import LinkedList, SharedList
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF, SYNTHETIC_ROOT_ID
from afterlog.model.values import MAIN_KEYS, NOT_STORED

Part = Literal["input", "parameters", "tools", "output", "error", "artifacts", "data"]

MAX_DIFFERENCES = 5
"""The most that are listed for one part of a step."""

_FIELDS_OF_PARTS: dict[Part, tuple[str, ...]] = {
    "input": ("input", "messages", "args", *MAIN_KEYS),
    "tools": (
        *("tools", r"llm\.tools\..*", r"gen_ai\.tool\.(?:definitions|description)"),
        *(r"tool\.(?:description|parameters)", r"ai\.prompt\.tools", r"llm\.request\.functions.*"),
    ),
    "parameters": (
        *("parameters", "temperature", "top_p", "max_tokens", "model_request_parameters"),
        *(r"gen_ai\.request\..*", r"llm\.invocation_parameters", r"ai\.settings\..*"),
    ),
    "output": (
        *(*RESULT_FIELDS, "final_result", "thinking", "tool_calls"),
        *(r".*(?:finish|stop)_reasons?", r"retrieval\.documents\..*"),
    ),
}
_PART = re.compile("|".join(f"(?P<{p}>{'|'.join(f)})" for p, f in _FIELDS_OF_PARTS.items()))

# afterlog writes these on a run's top spans, commands and model calls, and on imported spans.
_CHECKOUT = frozenset({"cwd", "branch", "commit", "git", "clean", "session"})
_WHERE_IT_RAN = (
    *("run_name", LABELS, "stand_in", REPLAY_OF),
    *("session_run", "session_call", "continues", "background", "still_running", "ran_session"),
    r"(?:server|network|net|host|process|thread|code|service|telemetry|vcs)\..*",
    r".*(?:session|conversation|thread|response|call|run|agent|request|trace|span)[._](?:id|uuid)",
)
_MEASUREMENTS = (
    *("output_bytes", "stated_cost_usd", "stated_usage", "rate_limits", "first_token_ms"),
    "ttft_ms",
    r".*(?:usage|token_count|cost|cache)\..*|.*time_to_first.*|ai\.response\.(?:ms|avg|timest).*",
)
# The model, the error and the messages are compared by themselves.
_COPIES = (
    *("model", "traceback", "full_error", "reply_details", "derived"),
    *(r"llm\.model_name", r"gen_ai\.re\w+\.model"),
    *(r"(?:input|output)\.(?:value|mime_type)", r"llm\.(?:in|out)put_messages\..*"),
    *(r"(?:logfire|otel)\..*", r"pydantic_ai\.all_messages"),
)
_NOT_COMPARED = re.compile("|".join((*_WHERE_IT_RAN, *_MEASUREMENTS, *_COPIES)))
# LangGraph's own counters and checkpoint names, which it puts among the user's metadata.
_GRAPH_KEY = re.compile(r"(?:langgraph|lc|checkpoint)_\w+|thread_id")
_ABSENT = object()

_encode = msgspec.json.Encoder(order="sorted", enc_hook=attrgetter("ref")).encode


class Difference(Struct, gc=False):
    """The changed words of one value. `field` is its path, such as `input[2].content`."""

    change: Part
    field: str
    words: list[Words]


class RunValues:
    """Gives the values of one run's spans in the form in which they are compared.

    Args:
        trace: The run.
        resolve: Loads stored content. It may give a `SharedList` for a chat's history.
    """

    def __init__(self, trace: Trace, resolve: Callable[[Any], Any]) -> None:
        self.trace, self._resolve = trace, resolve
        holders = (span for span in trace.spans if span is trace.root or span.kind == "model")
        folder = next(filter(None, (span.label("cwd") for span in holders)), "").rstrip("/")
        self._folder = path_pattern(spellings(folder)) if folder and folder != NOT_STORED else None

    def clean(self, value: Any, *, is_argument: bool = False) -> Any:
        """Return a stored value with its content loaded, less what differs by chance."""
        loaded = hash_binary(self._resolve(value))
        if is_argument:
            return map_texts(loaded, self.clean_argument)
        return without_chance(map_texts(loaded, self._relative) if self._folder else loaded)

    def clean_argument(self, text: str) -> str:
        """Return a tool's argument, less the run's folder and the ids that its tools handed out."""
        return argument_without_chance(self._relative(text), self._id_names)

    def _relative(self, text: str) -> str:
        return self._folder.sub(".", text) if self._folder else text

    @cached_property
    def _id_names(self) -> dict[str, str]:
        calls = (span for span in self.trace.spans if span.kind in TOOL_KINDS)
        return id_names(
            (self._text(request_of(call)), self._text(call.data.get("output", "")))
            for call in sorted(calls, key=attrgetter("start_us"))
        )

    def _text(self, value: Any) -> str:
        loaded = self._resolve(value)
        return loaded if type(loaded) is str else _encode(hash_binary(loaded)).decode()


class SpanComparer:
    """Compares spans of run `a` with spans of run `b`.

    Args:
        limit: The most differences to list for one part of a step.
        shorten: Picks the words to keep of a changed value.
    """

    def __init__(
        self,
        a: RunValues,
        b: RunValues,
        limit: int = MAX_DIFFERENCES,
        shorten: Callable[[list[Words]], list[Words]] = excerpt,
    ) -> None:
        self._a, self._b, self._limit, self._shorten = a, b, limit, shorten
        # For a history in `a`: the one in `b` that it was compared with, and what was found.
        self._histories: dict[LinkedList, tuple[LinkedList, list[tuple[str, Any, Any]]]] = {}

    def differences(self, a: Span, b: Span) -> list[Difference]:
        """Return the first few differences in each part of two spans of one kind."""
        if (a.id == SYNTHETIC_ROOT_ID) != (b.id == SYNTHETIC_ROOT_ID):
            return []  # it has no values of its own
        old, new = _parts(a), _parts(b)
        if a.label(REPLAY_OF) or b.label(REPLAY_OF):  # no server was asked
            for fields in (old["data"], new["data"]):
                fields |= {"server": None, "provider": None}
        differences = []
        for part, before in old.items():
            if before != new[part]:
                is_argument = part == "input" and a.kind in TOOL_KINDS
                changed = [k for k in before | new[part] if before.get(k) != new[part].get(k)]
                left, right = (
                    run.clean(
                        {k: fields[k] for k in changed if k in fields}, is_argument=is_argument
                    )
                    for run, fields in ((self._a, before), (self._b, new[part]))
                )
                for path, x, y in islice(self._leaves("", left, right), self._limit):
                    differences.append(Difference(part, path, self._shorten(_words(x, y))))
        return differences

    def _leaves(self, path: str, a: Any, b: Any) -> Iterator[tuple[str, Any, Any]]:
        """Yield the path and both sides of each innermost value that differs."""
        if a == b:
            return
        if type(a) is dict and type(b) is dict:
            for key in a | b:
                if not (path == "metadata" and _GRAPH_KEY.fullmatch(key)):
                    inner = f"{path}.{key}" if path else key
                    yield from self._leaves(inner, a.get(key, _ABSENT), b.get(key, _ABSENT))
        elif type(a) is SharedList and type(b) is SharedList:
            yield from self._compare_histories(path, a, b)
        elif type(a) in (list, SharedList) and type(b) in (list, SharedList):
            yield from self._compare_items(path, _items(a, self._a), _items(b, self._b))
        else:
            yield path, a, b

    def _compare_items(
        self, path: str, a: list[Any], b: list[Any], first_a: int = 0, first_b: int = 0
    ) -> Iterator[tuple[str, Any, Any]]:
        """Compare the items of two lists, which begin at the given indexes of longer ones."""
        levels: list[tuple[Keys, Keys]] = [([0] * len(a), [0] * len(b))]  # by place
        if len(a) != len(b):
            levels.insert(0, (list(map(_encode, a)), list(map(_encode, b))))
        for i, j in align(levels):
            index = first_b + j if j is not None else first_a + (i or 0)
            left, right = _ABSENT if i is None else a[i], _ABSENT if j is None else b[j]
            yield from self._leaves(f"{path}[{index}]", left, right)

    def _compare_histories(
        self, path: str, a: SharedList, b: SharedList
    ) -> list[tuple[str, Any, Any]]:
        """Compare only the messages that are new since an earlier pair of calls.

        If those are alike, the result is what that earlier comparison found.
        """
        start: LinkedList | None = a.items
        while start and start not in self._histories:
            start = start.before
        skip_a = skip_b = 0
        earlier: list[tuple[str, Any, Any]] = []
        if start:
            partner, leaves = self._histories[start]
            if b.items.start(partner.length) is partner:
                skip_a, skip_b, earlier = start.length, partner.length, leaves
        left, right = _items(a, self._a, skip_a), _items(b, self._b, skip_b)
        new = self._compare_items(path, left, right, skip_a, skip_b)
        leaves = list(islice(new, self._limit)) or earlier
        self._histories[a.items] = b.items, leaves
        return leaves


def _parts(span: Span) -> dict[Part, dict[str, Any]]:
    """Sort a span's stored values by the part of the step that they are."""
    parts: dict[Any, dict[str, Any]] = {"input": {}, "parameters": {}, "tools": {}, "output": {}}
    parts["error"] = {"error": span.error} if span.error else {}
    parts["artifacts"] = {artifact.name: artifact.value for artifact in span.artifacts}
    parts["data"] = {}
    is_tool = span.kind in TOOL_KINDS
    fields_are_arguments = span.kind == "tool" and "input" not in span.data
    if fields_are_arguments:
        parts["input"] = request_of(span)
    for key, value in span.data.items():
        is_argument = fields_are_arguments and "." not in key and key not in RESULT_FIELDS
        if is_argument or not _is_compared(key, span):
            continue
        named = _PART.fullmatch(key)
        part = named.lastgroup if named else "data"
        parts[part][key] = without_remarks(value) if is_tool and key == "input" else value
    if type(parameters := parts["parameters"].get("parameters")) is dict:
        parts["parameters"]["parameters"] = {k: v for k, v in parameters.items() if k != "model"}
    return parts


def _is_compared(key: str, span: Span) -> bool:
    """Return whether a field says what the step did, rather than where it ran or what it used."""
    if key in _CHECKOUT:
        is_top = span.parent in (None, SYNTHETIC_ROOT_ID)
        return not (is_top or span.origin or span.kind in ("command", "model"))
    is_agents_version = key == "version" and span.origin
    return not (is_agents_version or _NOT_COMPARED.fullmatch(key))


def _items(items: list[Any] | SharedList, run: RunValues, skip: int = 0) -> list[Any]:
    """Return the cleaned items of a list. Of a history, the first `skip` are left out."""
    if isinstance(items, list):
        return items
    stored = []
    node: LinkedList | None = items.items
    while node and node.length > skip:
        stored.append(node.last)
        node = node.before
    return [run.clean(items.resolve(item)) for item in reversed(stored)]


def _words(a: Any, b: Any) -> list[Words]:
    """Compare two values as text. Unless both are strings, that is their JSON."""
    as_is = all(type(value) is str or value is _ABSENT for value in (a, b)) and "" not in (a, b)
    old, new = (
        "" if value is _ABSENT else value if as_is else _encode(value).decode() for value in (a, b)
    )
    return changed_words(old, new)


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a JSON value, with `change` applied to each text in it."""
    if type(value) is dict:
        return {key: map_texts(item, change) for key, item in value.items()}
    if type(value) is list:
        return [map_texts(item, change) for item in value]
    return change(value) if type(value) is str else value
