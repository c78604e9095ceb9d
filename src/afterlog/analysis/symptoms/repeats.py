"""Calls that go nowhere: loops and polling."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import msgspec

from afterlog.analysis.evidence import listed, symptom, title
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms.lanes import SHORT_PAUSE, Lane, lanes_of
from afterlog.analysis.symptoms.streaks import error_streaks, retried
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace
from afterlog.model.units import count, duration, money, plural
from afterlog.model.values import NOT_STORED
from afterlog.model.verdicts import Symptom

_LONGEST_CYCLE = 4
_POLLING_SHARE = 0.1
_PAUSE = 10 * SECOND
_RESULTS = ("output", "result", "exit_code", "signal")
_NOT_ARGUMENTS = frozenset({*_RESULTS, "traceback"})
_ELAPSED = re.compile(r"(?<![\d.])[\d.]+ ?(?:ms|s|seconds)\b")
_encode = msgspec.json.Encoder(order="sorted").encode


def repeats(trace: Trace, settings: SymptomSettings, roles: Roles) -> Iterator[Symptom]:
    """One symptom for each thing that is repeated, however often the run comes back to it."""
    loops: defaultdict[frozenset[object], list[tuple[Lane, list[Span]]]] = defaultdict(list)
    polls: defaultdict[frozenset[object], list[list[Span]]] = defaultdict(list)
    explained: set[str] = set()
    lanes = lanes_of(trace)
    for lane in lanes:
        known = len(explained)
        for calls in (lane.tools, lane.models):
            # Model calls that repeat around repeated tool calls are the same loop.
            if len(calls) < settings.repeats or len(explained) > known:
                continue
            requests = [_request(call, roles) for call in calls]
            for first, last, period in _cycles(requests, settings.repeats):
                same, key = calls[first:last], frozenset(requests[first : first + period])
                results = list(map(_result, same))
                if _is_polling(lane, same, results, period):
                    polls[key].append(same)
                    explained.update(call.id for call in same)
                elif not retried(same, period):
                    for stuck in _stuck(same, results, period, settings.repeats):
                        loops[key].append((lane, stuck))
                        explained.update(call.id for call in stuck)
    yield from (_loop(stretches, len(key)) for key, stretches in loops.items())
    yield from _polling(list(polls.values()), lanes)
    yield from error_streaks(trace, lanes, settings.errors_in_a_row, explained)


def _request(call: Span, roles: Roles) -> object:
    """Equal for two calls only if the trace shows that they asked for the same thing."""
    data = call.data
    if call.kind == "model":
        given = data.get("input") or data.get("prompt") or data.get("messages")
        known = bool(given)
    else:
        given = data.get("input", data.get("command", data) if call.kind == "command" else data)
        if given is data:
            given = {key: value for key, value in data.items() if key not in _NOT_ARGUMENTS}
        elif type(given) is dict and "command" in given:
            given = given | {"description": None}  # a model words it anew for the same command
        answered = call.error or not data.keys().isdisjoint(_RESULTS)
        # Edits of one file differ in their text, which a harness may not record.
        known = bool(answered or (given and not roles.is_edit_tool(call)))
    text = _encode(given)
    return (call.name, text) if known and NOT_STORED.encode() not in text else call.id


def _result(call: Span) -> str:
    """What came back, without the times that tools print."""
    parts = [call.status, call.error, *map(call.data.get, _RESULTS)]
    return _ELAPSED.sub("", _encode(parts).decode())


def _cycles(keys: Sequence[object], least: int) -> Iterator[tuple[int, int, int]]:
    """The start, end and period of each stretch in which a few keys come round `least` times."""
    at = 0
    while at < len(keys):
        for period in range(1, _LONGEST_CYCLE + 1):
            end = at + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            if end - at >= period * least:
                yield at, end, period
                at = end
                break
        else:
            at += 1


def _is_polling(lane: Lane, calls: list[Span], results: list[str], period: int) -> bool:
    """The same question, with pauses between most of the rounds."""
    changes = sum(a != b for a, b in zip(results, results[period:], strict=False))
    least = SHORT_PAUSE if changes == 1 and results[-1] != results[-1 - period] else _PAUSE
    pauses = sum(lane.paused(before, after, least) for before, after in pairwise(calls))
    return pauses * 2 * period >= len(calls)


def _stuck(calls: list[Span], results: list[str], period: int, least: int) -> Iterator[list[Span]]:
    """The stretches of like calls that got like results, each after the one before had ended."""
    for same, group in groupby(
        range(period, len(calls)),
        lambda n: (
            results[n] == results[n - period]
            and calls[n].start_us + 1000 >= calls[n - period].end_us
        ),
    ):
        places = list(group)
        if same and len(places) + period >= period * least:
            yield calls[places[0] - period : places[-1] + 1]


def _loop(stretches: list[tuple[Lane, list[Span]]], period: int) -> Symptom:
    calls = [call for _, stretch in stretches for call in stretch]
    took = sum(stretch[-1].end_us - stretch[0].start_us for _, stretch in stretches) / 1000
    paid = {span.id: span for lane, same in stretches for span in (*same, *lane.asking(same))}
    first = calls[0]
    what = listed(map(title, calls[:_LONGEST_CYCLE]))
    what += (
        f" was called {len(calls):,} times"
        if period == 1
        else f" took turns for {len(calls):,} calls"
    )
    what += " back to back" if len(stretches) == 1 else f" in {len(stretches):,} bursts"
    answered = not first.data.keys().isdisjoint(_RESULTS)
    same = " and error" if first.error else " and result" if answered else ""
    cost = _cost(list(paid.values()))
    message = f"{what} with the same arguments{same}, which cost {duration(took)}{cost}."
    return symptom("loop", message, calls)


def _cost(spans: list[Span]) -> str:
    usd, unpriced = 0.0, 0
    for span in spans:
        if span.cost_usd is not None:
            usd += span.cost_usd
        elif span.usage:
            unpriced += span.usage.total
    parts = [money(usd)] * bool(usd) + [f"{count(unpriced)} unpriced tokens"] * bool(unpriced)
    return f" and {' plus '.join(parts)}" if parts else ""


def _polling(groups: list[list[list[Span]]], lanes: list[Lane]) -> Iterator[Symptom]:
    """A few polls in a run that is busy with other work are no symptom."""
    tools = sum(len(lane.tools) for lane in lanes)
    models = sum(len(lane.models) for lane in lanes)
    polled = sum(len(stretch) for group in groups for stretch in group)
    for stretches in groups:
        calls = [call for stretch in stretches for call in stretch]
        total, noun = (models, "model call") if calls[0].kind == "model" else (tools, "tool call")
        if polled >= total * _POLLING_SHARE:
            took = sum(stretch[-1].end_us - stretch[0].start_us for stretch in stretches) / 1000
            yield symptom(
                "polling",
                f"The run polled {listed(map(title, calls[:_LONGEST_CYCLE]))} {len(calls):,} times "
                f"over {duration(took)}, {len(calls) / total:.0%} of its {plural(total, noun)}.",
                calls,
            )
