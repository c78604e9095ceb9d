"""Aligns two runs into one tree, and finds where they diverge."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any, Literal

from msgspec import Struct

from afterlog.analysis.alignment import align, unique_positions
from afterlog.analysis.captions import caption
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Run, Span
from afterlog.model.trace import Trace
from afterlog.model.values import citing_messages, main_argument, one_line

Change = Literal["added", "missing", "input", "model", "status", "findings", "time", "tokens"]

_CHANGES_AT_START = frozenset({"added", "missing", "input", "model"})
_DIVERGENCES = _CHANGES_AT_START | {"status", "findings"}
_INPUT_KEYS = ("input", "command", "prompt")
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
    """A row of the tree. A step that is added has no `a`, and one that is missing has no `b`."""

    depth: int
    kind: str
    name: str
    changes: list[Change]
    a: Side | None
    b: Side | None


class RunDiff(JsonStruct):
    """`steps` are in tree order, and `first_divergence` is a position in them.

    Runs diverge where a step is added or missing, or has another input, model, status or
    findings. Time and tokens alone are changes, but no divergence.
    """

    a: Run
    b: Run
    first_divergence: int | None
    added: int
    missing: int
    changed: int
    steps: list[Step]


class _Node(Struct, gc=False):
    """A span, with three keys to match it to a span of the other run, from strict to loose.

    Attributes:
        shape: Equal for subtrees that have the same calls.
        call: The kind, name and main argument.
        verb: The kind and name.
    """

    span: Span
    side: Side
    argument: str | None
    inputs: list[Any]
    children: list["_Node"]
    shape: int
    call: Hashable
    verb: Hashable


def diff_runs(a: Trace, b: Trace) -> RunDiff:
    """Align the steps of run `a` with those of run `b`, and list what changed in each."""
    shapes: dict[Hashable, int] = {}
    stack: list[tuple[_Node | None, _Node | None]] = [
        (_build_tree(a, shapes), _build_tree(b, shapes))
    ]
    steps = []
    while stack:
        left, right = stack.pop()
        if left and right:
            steps.append(_step(right, _changes(left, right), left.side, right.side))
            if left.children or right.children:
                stack += reversed(_pair_up(left.children, right.children))
        elif left:
            steps.append(_step(left, ["missing"], left.side, None))
            stack += [(child, None) for child in reversed(left.children)]
        elif right:
            steps.append(_step(right, ["added"], None, right.side))
            stack += [(None, child) for child in reversed(right.children)]
    counts = Counter((step.a is None, step.b is None) for step in steps if step.changes)
    added, missing, changed = counts[True, False], counts[False, True], counts[False, False]
    return RunDiff(a.run, b.run, _first_divergence(steps), added, missing, changed, steps)


def _step(node: _Node, changes: list[Change], a: Side | None, b: Side | None) -> Step:
    return Step(node.span.depth, node.span.kind, node.span.name, changes, a, b)


def _build_tree(trace: Trace, shapes: dict[Hashable, int]) -> _Node:
    """Build a run's nodes from the leaves up. `shapes` numbers the subtrees of both runs."""
    nodes: dict[str, _Node] = {}
    for span in reversed(trace.spans):
        model, usage = span.model, span.usage
        if span.kind == "model":
            argument = main_argument(data := _inline_tool_outputs(span.data, trace))
        else:
            argument, data = caption(span, trace.root) or None, span.data
        side = Side(
            span.id,
            span.name,
            argument and one_line(argument),
            model,
            span.status,
            span.error,
            None if span.findings is None else sorted({finding.rule for finding in span.findings}),
            span.duration_ms,
            None,
        )
        # A replayed call was a step of this run too. Only a total of the calls below is left out.
        children = [nodes.pop(child.id) for child in trace.children(span)]
        for child in children:
            side.inside += child.side.inside + 1
            if child.side.tokens is not None:
                side.tokens = (side.tokens or 0) + child.side.tokens
        if usage and not (span.duplicate and side.tokens is not None):
            side.tokens = (side.tokens or 0) + usage.total
        # A call that is named after its model is still the same step on another model.
        verb = (span.kind, span.name.replace(model, "") if model else span.name)
        call = (verb, argument)
        shape = shapes.setdefault((call, *[child.shape for child in children]), len(shapes))
        inputs = [*map(data.get, _INPUT_KEYS)]
        nodes[span.id] = _Node(span, side, argument, inputs, children, shape, call, verb)
    return nodes[trace.root.id]


def _inline_tool_outputs(data: dict[str, Any], trace: Trace) -> dict[str, Any]:
    """Replace each message's reference to a tool span by its output, since span ids differ."""
    if type(messages := data.get("input")) is not list:
        return data
    citing, inlined = {*map(id, citing_messages(data))}, []
    for message in messages:
        if type(message) is dict and (tool := trace.by_id.get(str(message.get("span")))):
            content = tool.data.get("output") if id(message) in citing else message.get("content")
            inlined.append(
                {key: value for key, value in message.items() if key != "span"}
                | {"content": content}
            )
        else:
            inlined.append(message)
    return data | {"input": inlined}


def _pair_up(a: list[_Node], b: list[_Node]) -> list[tuple[_Node | None, _Node | None]]:
    """Pair the children of two matched nodes. A child with no partner is paired with None."""
    only_children = len(a) == len(b) == 1 and a[0].verb == b[0].verb
    if only_children or [node.shape for node in a] == [node.shape for node in b]:
        return list(zip(a, b, strict=True))
    b = _reorder_parallel(a, b)
    a = _reorder_parallel(b, a)
    pairs = align(list(zip(_alignment_keys(a), _alignment_keys(b), strict=True)))
    return [(None if i is None else a[i], None if j is None else b[j]) for i, j in pairs]


def _alignment_keys(nodes: list[_Node]) -> tuple[list[Hashable], ...]:
    """Return the nodes' keys for each level of `align`.

    A step that has only a name is matched last, so that it cannot displace a more specific match.
    """
    return (
        [node.shape if node.argument or node.children else None for node in nodes],
        [node.call if node.argument else None for node in nodes],
        [node.verb for node in nodes],
    )


def _reorder_parallel(others: list[_Node], nodes: list[_Node]) -> list[_Node]:
    """Put parallel steps in the order that they have in `others`, since theirs is chance."""
    other_positions = unique_positions([node.call for node in others])
    shared = other_positions.keys() & unique_positions([node.call for node in nodes]).keys()
    ordered = list(nodes)
    for group in _parallel_groups(nodes):
        slots = [index for index in group if nodes[index].call in shared]
        moved = sorted(
            (nodes[index] for index in slots), key=lambda node: other_positions[node.call]
        )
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


def _changes(left: _Node, right: _Node) -> list[Change]:
    a, b = left.side, right.side
    changes: list[Change] = []
    if left.argument != right.argument or left.inputs != right.inputs:
        changes.append("input")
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

    A status and findings come at a step's end, so a difference inside the step came first.
    """
    first = None
    for index, step in enumerate(steps):
        if first is not None and step.depth <= steps[first].depth:
            break
        if _CHANGES_AT_START.intersection(step.changes):
            return index
        if _DIVERGENCES.intersection(step.changes):
            first = index
    return first
