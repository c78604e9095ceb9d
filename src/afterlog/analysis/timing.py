"""Divides a run's time among its spans, and among models, tools and waiting."""

from collections.abc import Iterator, Sequence
from operator import add
from typing import TypedDict

from afterlog.analysis.permission_waits import likely_permission_waits
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.tree import NEXT_PROMPT, TURN

MODEL, TOOL, WAIT, OTHER = range(4)
_CATEGORY_BY_KIND = {"model": MODEL, "tool": TOOL, "command": TOOL, "wait": WAIT}

_Times = tuple[list[int], list[float], list[float]]
"""The `own`, `share` and `waited` of a `Timing`."""

_Stint = tuple[int, int, int, float, int]
"""A span's index, a start and an end, the span's share of the time between, and its category."""


class TimeSplit(TypedDict):
    """Milliseconds, which add up to the wall time. With no model times, only `tool` is known."""

    model: float | None
    tool: float
    wait: float | None
    other: float | None


class Split(JsonStruct, frozen=True, array_like=True, gc=False):  # type: ignore[misc]
    """Time by what it was spent on. The parts are whole microseconds, so their sum is exact."""

    json_inline = True
    json_keys = ("wall_us", "time_ms")

    model_us: int = 0
    tool_us: int = 0
    wait_us: int = 0
    other_us: int = 0

    def __add__(self, other: "Split") -> "Split":
        return Split(*map(add, self.parts, other.parts))

    @property
    def parts(self) -> tuple[int, int, int, int]:
        return self.model_us, self.tool_us, self.wait_us, self.other_us

    @property
    def wall_us(self) -> int:
        return sum(self.parts)

    @property
    def time_ms(self) -> TimeSplit:
        model, tool, wait, other = (us / 1000 for us in self.parts)
        return TimeSplit(model=model, tool=tool, wait=wait, other=other)


class Timing:
    """Assigns each instant of a run to the spans that are open and have no open descendant.

    Each list has an item for each of `trace.spans`. Times are in microseconds.

    Attributes:
        parents: The index of each span's parent.
        own: The time that was assigned to each span.
        share: As `own`, but with each instant divided equally among parallel spans.
        waited: The part of `share` that was spent waiting.
        permission_waits: The ids of the calls that count as waits, since they most likely were.
        pauses: The indexes of the waits in which a sub-agent is idle between its turns. It counts
            as closed then, so that it takes no share of what others do meanwhile.
    """

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        spans = trace.spans
        index_of = {span.id: index for index, span in enumerate(spans)}
        self.parents = [0, *(index_of[span.parent or ""] for span in spans[1:])]
        self.permission_waits = likely_permission_waits(trace)
        self._categories = _categories(spans, self.parents)
        for span_id in self.permission_waits:
            self._categories[index_of[span_id]] = WAIT
        self._backoffs = _backoffs(spans, self.parents)
        self.pauses = {
            i for i, span in enumerate(spans) if span.name == NEXT_PROMPT and self._is_pause(i)
        }
        times = None if self.pauses else self._sequential_times()
        self.own, self.share, self.waited = times or self._parallel_times()

    def split(self, agent: str | None = None) -> Split:
        """Split the run's wall time by category, or only the time of one agent's spans."""
        sums = [0.0] * 4
        rows = zip(self.trace.spans, self._categories, self.share, self.waited, strict=True)
        for span, category, share, waited in rows:
            if agent is None or span.agent == agent:
                sums[category] += share - waited
                sums[WAIT] += waited
        run = self.trace.run
        wall = round(sum(sums)) if agent else run.end_us - run.start_us
        sums[OTHER] += wall - sum(sums)  # the instants at which no span was open
        return whole_split(sums, wall)

    def waits_for_person(self, span: Span) -> bool:
        """Return whether a span is a wait for a person's answer or permission, or most likely."""
        if span.kind == "wait":
            return span.data.get("on") == "person"
        return span.id in self.permission_waits

    def waited_within(self) -> list[float]:
        """Return `waited` for each span, with that of all its descendants added."""
        waited = self.waited.copy()
        for index in range(len(waited) - 1, 0, -1):
            waited[self.parents[index]] += waited[index]
        return waited

    def _is_pause(self, index: int) -> bool:
        span, parent = self.trace.spans[index], self.trace.spans[self.parents[index]]
        is_inside = parent.start_us <= span.start_us and span.end_us <= parent.end_us
        return span.kind == "wait" and parent.kind == "agent" and parent.depth > 0 and is_inside

    def _sequential_times(self) -> _Times | None:
        """Compute the times by subtraction, or return None if any spans overlap.

        This is the fast path, for when each span lies inside its parent and after its siblings.
        """
        spans, backoffs = self.trace.spans, self._backoffs
        idle_since = [span.start_us for span in spans]  # when each span's last child ended
        own = [span.end_us - span.start_us for span in spans]
        waited = [0.0] * len(spans)
        for span, parent in zip(spans[1:], self.parents[1:], strict=True):
            start, end = span.start_us, span.end_us
            if not idle_since[parent] <= start <= end <= spans[parent].end_us:
                return None
            if parent in backoffs and idle_since[parent] in backoffs[parent]:
                waited[parent] += start - idle_since[parent]
            own[parent] -= end - start
            idle_since[parent] = end
        share = list(map(float, own))
        categories = zip(self._categories, share, waited, strict=True)
        return (
            own,
            share,
            [whole if category == WAIT else part for category, whole, part in categories],
        )

    def _parallel_times(self) -> _Times:
        size = len(self.parents)
        own, share, waited = [0] * size, [0.0] * size, [0.0] * size
        for index, start_us, end_us, earned, category in self.stints():
            own[index] += end_us - start_us
            share[index] += earned
            if category == WAIT:
                waited[index] += earned
        return own, share, waited

    def stints(self, cuts: Sequence[int] = ()) -> Iterator[_Stint]:
        """Yield each stretch of time in which a span is open and has no open descendant.

        None crosses any of `cuts`, which are instants in order. It is one sweep over all starts and
        ends: in tree order, an open span has an open descendant only if the next open span is one.
        """
        size, cuts_left = len(self.parents), [*reversed(cuts)]
        subtree_end = list(range(size))  # the index of the last span of each subtree
        for index in range(size - 1, 0, -1):
            if subtree_end[index] > subtree_end[self.parents[index]]:
                subtree_end[self.parents[index]] = subtree_end[index]
        open_spans = _OrderedSet(size)
        # The open spans with no open descendant, and the instant and clock since which they are.
        leaves: dict[int, tuple[int, float]] = {}
        clock, last_instant = 0.0, 0  # the clock runs at the rate at which one leaf earns time
        run_start = self.trace.run.start_us

        def stint(leaf: int, since: tuple[int, float], end_us: int) -> _Stint:
            is_backoff = since[0] in self._backoffs.get(leaf, ())
            category = WAIT if is_backoff else self._categories[leaf]
            return leaf, since[0], end_us, clock - since[1], category

        for edge in self._edges():
            instant, index = edge // size + run_start, edge % size
            while cuts_left and cuts_left[-1] <= instant:
                cut = cuts_left.pop()
                clock += (cut - last_instant) / len(leaves) if leaves else 0
                yield from (stint(leaf, began, cut) for leaf, began in leaves.items())
                leaves, last_instant = dict.fromkeys(leaves, (cut, clock)), cut
            if leaves:
                clock += (instant - last_instant) / len(leaves)
            last_instant = instant
            previous, following = open_spans.toggle(index)
            if open_spans.is_member[index]:  # it started
                former_leaf = previous if index <= subtree_end[previous] else -1
                if following > subtree_end[index]:
                    leaves[index] = instant, clock
            else:
                former_leaf = index
                if previous >= 0 and following > subtree_end[previous]:
                    leaves.setdefault(previous, (instant, clock))
            if since := leaves.pop(former_leaf, None):
                yield stint(former_leaf, since, instant)

    def _edges(self) -> list[int]:
        """Return the spans' starts and ends in order, as `offset in the run * size + index`.

        One number sorts several times as fast as a pair.
        """
        spans, size, run_start = self.trace.spans, len(self.parents), self.trace.run.start_us
        timed = [
            (span, self.parents[index] if index in self.pauses else index)
            for index, span in enumerate(spans)
            if span.end_us > span.start_us
        ]
        edges = [(span.start_us - run_start) * size + index for span, index in timed]
        edges += [(span.end_us - run_start) * size + index for span, index in timed]
        edges.sort()
        return edges


class _OrderedSet:
    """A set of numbers below `size` that finds the neighbours of a member quickly.

    It is a linked list. A flag for each number and for each block of numbers finds where a new
    member goes.
    """

    _BLOCK = 2048

    def __init__(self, size: int) -> None:
        self.is_member = bytearray(size)
        self._block_has_member = bytearray(size // self._BLOCK + 1)
        self._before, self._after = [-1] * (size + 1), [size] * (size + 1)

    def toggle(self, number: int) -> tuple[int, int]:
        """Add or remove a number. Return the members on either side of it, or -1 and `size`."""
        is_member, width = self.is_member, self._BLOCK
        block = number // width
        if is_member[number]:
            before, after = self._before[number], self._after[number]
            self._after[before], self._before[after] = after, before
            is_member[number] = 0
            self._block_has_member[block] = before // width == block or (
                after // width == block and after < len(is_member)
            )
        else:
            before = is_member.rfind(1, block * width, number)
            if before < 0:
                before = is_member.rfind(
                    1, 0, (self._block_has_member.rfind(1, 0, block) + 1) * width
                )
            after = self._after[before]
            self._before[number], self._after[number] = before, after
            self._after[before] = self._before[after] = number
            is_member[number] = self._block_has_member[block] = 1
        return before, after


def whole_split(sums: Sequence[float], wall_us: int) -> Split:
    """Round the time of each category to microseconds that add up to `wall_us`."""
    parts = [max(0, round(part)) for part in sums]
    parts[parts.index(max(parts))] += wall_us - sum(parts)
    return Split(*parts)


def time_split(trace: Trace) -> Split:
    """Split a run's wall time into model, tool, waiting and other time."""
    return Timing(trace).split()


def between_turns(trace: Trace) -> set[str]:
    """Return the ids of the waits in which a session was idle. They are not part of its work."""
    sessions = {span.parent for span in trace.spans if span.origin and span.name == TURN}
    waits = [span for span in trace.spans if span.kind == "wait"]
    return {span.id for span in waits if span.parent in sessions or span.name == NEXT_PROMPT}


def lacks_model_times(trace: Trace) -> bool:
    """Return whether a run's source gives only the order of its model calls, and not their time."""
    calls = (span for span in trace.spans if span.kind == "model" and not span.is_open)
    first = next((call for call in calls if "stand_in" not in call.data), None)
    return first is not None and all(call.duration_ms is None for call in (first, *calls))


def is_retry(span: Span, parent: Span | None) -> bool:
    """Return whether the span is one try at the model or tool call that is its parent."""
    if span.kind != "attempt" or parent is None:
        return False
    return parent.kind in ("model", "tool") and parent.run == span.run


def is_command(span: Span) -> bool:
    """Return whether the span is a command, or a wrapped command recorded as an attempt."""
    return span.kind == "command" or (span.kind == "attempt" and "command" in span.data)


def _categories(spans: list[Span], parents: list[int]) -> list[int]:
    """Return MODEL, TOOL, WAIT or OTHER for each span.

    A step inside a model call, such as its HTTP request, is part of that call.
    """
    categories = [OTHER] * len(spans)
    for index, (span, parent) in enumerate(zip(spans, parents, strict=True)):
        if span.kind == "attempt" and is_retry(span, spans[parent]):
            categories[index] = categories[parent]
        elif is_command(span):
            categories[index] = TOOL
        elif span.kind in ("step", "attempt"):
            categories[index] = MODEL if categories[parent] == MODEL else OTHER
        else:
            categories[index] = _CATEGORY_BY_KIND.get(span.kind, OTHER)
    return categories


def _backoffs(spans: list[Span], parents: list[int]) -> dict[int, range]:
    """Return, by the index of each retried call, the time between its first and last attempts.

    The call's own time in that range is back-off.
    """
    backoffs: dict[int, range] = {}
    for span, parent in zip(spans, parents, strict=True):
        if span.kind == "attempt" and is_retry(span, spans[parent]):
            first_end = backoffs[parent].start if parent in backoffs else span.end_us
            backoffs[parent] = range(first_end, span.start_us)
    return backoffs
