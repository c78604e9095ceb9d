"""Aligns two runs into one tree, and finds where they diverge."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from afterlog.analysis.alignment import align, unique_positions
from afterlog.analysis.calls import call_key, second_reports
from afterlog.analysis.captions import caption
from afterlog.analysis.chance import text_without_chance
from afterlog.analysis.differences import Difference, Part, RunValues, SpanComparer
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import TOOL_KINDS, Run, Span
from afterlog.model.trace import Trace
from afterlog.model.values import citing_messages, main_argument, one_line

Change = Literal["added", "missing", "model", "status", "findings", "time", "tokens", Part]

MEASURES = ("time", "tokens")
"""The changes that are no divergence."""

_CHANGES_AT_START = frozenset({"added", "missing", "input", "model", "parameters", "tools"})
_MIN_TIME_CHANGE_MS = 50
_MIN_TIME_RATIO = 1.2


class Side(Struct, gc=False):
    """A step as one of the runs has it. `tokens` include those of its `inside` descendants."""

    span: str
    name: str
    argument: str | None
    model: str | None
    status: str
    error: str | None
    findings: list[str] | None
    duration_ms: float | None
    tokens: int | None
    inside: int = 0


class Step(Struct, gc=False):
    """A row of the tree. A step that is added has no `a`, and one that is missing has no `b`.

    `differences` has the changed words of the first few values that differ.
    """

    depth: int
    kind: str
    name: str
    changes: list[Change]
    a: Side | None
    b: Side | None
    differences: list[Difference] = []


class RunDiff(JsonStruct):
    """`steps` are in tree order, and `first_divergence` is a position in them.

    Runs diverge where a step is added or missing, or differs in anything but time and tokens.
    """

    a: Run
    b: Run
    first_divergence: int | None
    added: int
    missing: int
    changed: int
    steps: list[Step]


class _Node(Struct, gc=False):
    """A span, with keys to match it to a span of the other run. None matches nothing.

    Attributes:
        shape: Equal for subtrees that have the same steps.
        call: Equal for spans that make the same call.
        subject: The kind, name and main argument.
        verb: The kind and name.
    """

    span: Span
    side: Side
    children: list["_Node"]
    shape: int | None
    call: Hashable
    subject: Hashable
    verb: Hashable


_KEYS = [attrgetter(name) for name in ("shape", "call", "subject", "verb")]
"""From strict to loose, so that a step with only a name cannot displace a better match."""


def diff_runs(a: Trace, b: Trace, resolve: Callable[[Any], Any] = lambda value: value) -> RunDiff:
    """Align the steps of run `a` with those of run `b`, and list what changed in each.

    `resolve` loads stored content.
    """
    shapes: dict[Hashable, int] = {}
    old, new = RunValues(a, resolve), RunValues(b, resolve)
    comparer = SpanComparer(old, new)
    stack: list[tuple[int, _Node | None, _Node | None]] = [
        (0, _build_tree(old, shapes), _build_tree(new, shapes))
    ]
    steps = []
    while stack:
        depth, left, right = stack.pop()
        changes: list[Change] = ["added" if right else "missing"]
        differences = comparer.differences(left.span, right.span) if left and right else []
        if left and right:
            changes = _changes(left.side, right.side, differences)
        if node := right or left:
            sides = (left.side if left else None, right.side if right else None)
            steps.append(Step(depth, node.span.kind, node.span.name, changes, *sides, differences))
        pairs = _pair_up(left.children if left else [], right.children if right else [])
        stack += [(depth + 1, *pair) for pair in reversed(pairs)]
    counts = Counter((step.a is None, step.b is None) for step in steps if step.changes)
    added, missing, changed = counts[True, False], counts[False, True], counts[False, False]
    return RunDiff(a.run, b.run, _first_divergence(steps), added, missing, changed, steps)


def whole_differences(
    a: tuple[Trace, Span], b: tuple[Trace, Span], resolve: Callable[[Any], Any], limit: int
) -> list[Difference]:
    """Return up to `limit` differences in each part of one step, with all the words of each."""
    old, new = (
        replace(span, data=_merged_data(trace, second_reports(trace))[span.id])
        for trace, span in (a, b)
    )
    comparer = SpanComparer(RunValues(a[0], resolve), RunValues(b[0], resolve), limit, list)
    return comparer.differences(old, new)


def _merged_data(trace: Trace, reports: Mapping[str, Span]) -> dict[str, dict[str, Any]]:
    """Return each span's data by its id. A call that is reported twice has the values of both."""
    data = {span.id: span.data for span in trace.spans}
    for second, span in reports.items():
        data[span.id] = data[second] | data[span.id]
    return data


def _build_tree(run: RunValues, shapes: dict[Hashable, int]) -> _Node:
    """Build a run's nodes from the leaves up. `shapes` numbers the subtrees of both runs."""
    trace = run.trace
    reports = second_reports(trace)
    data = _merged_data(trace, reports)
    nodes: dict[str, list[_Node]] = {}
    for span in reversed(trace.spans):
        children = [node for child in trace.children(span) for node in nodes.pop(child.id)]
        if span.id in reports:
            nodes[span.id] = children
        else:
            nodes[span.id] = [_node(replace(span, data=data[span.id]), children, run, shapes)]
    return nodes[trace.root.id][0]


def _node(span: Span, children: list[_Node], run: RunValues, shapes: dict[Hashable, int]) -> _Node:
    is_model, is_tool = span.kind == "model", span.kind in TOOL_KINDS
    argument = main_argument(span.data) if is_model else caption(span, run.trace.root)
    side = _side(span, one_line(argument) if argument else None, children)
    # A call that is named after its model is still the same step on another model.
    verb = (span.kind, text_without_chance(span.name.replace(span.model or "", "")))
    subject = call = None
    if side.argument and not citing_messages(span.data):
        clean = run.clean_argument if is_tool else text_without_chance
        subject = (verb, clean(side.argument))
        call = (verb, clean(key[1].decode())) if (key := call_key(span)) else subject
    outline = (call if is_tool else subject, verb, *[c.shape or c.verb for c in children])
    shape = shapes.setdefault(outline, len(shapes) + 1) if subject or children else None
    return _Node(span, side, children, shape, call, subject, verb)


def _side(span: Span, argument: str | None, children: list[_Node]) -> Side:
    rules = None if span.findings is None else sorted({finding.rule for finding in span.findings})
    outcome = (span.status, span.error, rules, span.duration_ms)
    side = Side(span.id, span.name, argument, span.model, *outcome, tokens=None)
    for child in children:
        side.inside += child.side.inside + 1
        if child.side.tokens is not None:
            side.tokens = (side.tokens or 0) + child.side.tokens
    # A replayed call was a step of this run too. Only a total of the calls below is left out.
    if span.usage and not (span.duplicate and side.tokens is not None):
        side.tokens = (side.tokens or 0) + span.usage.total
    return side


def _pair_up(a: list[_Node], b: list[_Node]) -> list[tuple[_Node | None, _Node | None]]:
    """Pair the children of two matched nodes. A child with no partner is paired with None."""
    if not (a and b):
        return [(node, None) for node in a] or [(None, node) for node in b]
    if len(a) == len(b) == 1 and a[0].verb == b[0].verb:
        return [(a[0], b[0])]
    for key in _KEYS[:2]:
        b = _reorder_parallel(a, b, key)
        a = _reorder_parallel(b, a, key)
    pairs = align([(list(map(key, a)), list(map(key, b))) for key in _KEYS])
    return [(None if i is None else a[i], None if j is None else b[j]) for i, j in pairs]


def _reorder_parallel(
    others: list[_Node], nodes: list[_Node], key: Callable[[_Node], Hashable]
) -> list[_Node]:
    """Put parallel steps in the order that they have in `others`, since theirs is chance."""
    other_positions = unique_positions(list(map(key, others)))
    shared = (other_positions.keys() & unique_positions(list(map(key, nodes))).keys()) - {None}
    ordered = list(nodes)
    for group in _parallel_groups(nodes):
        slots = [index for index in group if key(nodes[index]) in shared]
        moved = sorted((nodes[index] for index in slots), key=lambda n: other_positions[key(n)])
        for index, node in zip(slots, moved, strict=True):
            ordered[index] = node
    return ordered


def _parallel_groups(nodes: list[_Node]) -> Iterator[range]:
    """Yield each range of siblings that were all open at one instant."""
    first = first_end = 0
    for index, node in enumerate(nodes):
        if node.span.start_us >= first_end:
            if index - first > 1:
                yield range(first, index)
            first, first_end = index, node.span.end_us
        first_end = min(first_end, node.span.end_us)
    yield range(first, len(nodes))


def _changes(a: Side, b: Side, differences: list[Difference]) -> list[Change]:
    changes: list[Change] = [*dict.fromkeys(difference.change for difference in differences)]
    if a.model != b.model:
        changes.append("model")
    if a.status != b.status:
        changes.append("status")
    if a.findings != b.findings:
        changes.append("findings")
    if a.duration_ms is not None and b.duration_ms is not None:
        shorter, longer = sorted((a.duration_ms, b.duration_ms))
        if longer - shorter >= _MIN_TIME_CHANGE_MS and longer >= shorter * _MIN_TIME_RATIO:
            changes.append("time")
    if a.tokens != b.tokens:
        changes.append("tokens")
    return changes


def _first_divergence(steps: list[Step]) -> int | None:
    """Return the index of the step at which the runs first diverged, or None.

    An output or a status comes at a step's end, so a difference inside the step came first.
    """
    first = None
    for index, step in enumerate(steps):
        if first is not None and step.depth <= steps[first].depth:
            break
        if _CHANGES_AT_START.intersection(step.changes):
            return index
        if not set(step.changes).issubset(MEASURES):
            first = index
    return first
