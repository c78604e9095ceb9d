"""What a replay did, and how it is told: before it starts, and when it ends."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from afterlog.analysis.captions import first_words
from afterlog.analysis.outcomes import requested_tools
from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render.diff import marked_words
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table, suggestion
from afterlog.render.units import plural
from afterlog.replaying.folders import Move, state_warnings
from afterlog.replaying.matching import Change
from afterlog.replaying.recording import RecordedCall, Recording

_CHANGES_SHOWN = 10
_CALL_COLUMNS = (Column("call", right=True), Column("span"), Column("model"))


class Outcome(Struct):
    """What a replay has done so far.

    Attributes:
        run: The id of the replay's own run, or None if recording is off.
        served: How many model calls the recording has answered.
        live: How many requests have gone to the model.
        changes: What differs from the recording, without being a departure.
        departure: Where and why the program departed from the recording, if it did.
    """

    recording: Recording
    run: str | None = None
    served: int = 0
    live: int = 0
    changes: list[Change] = []
    departure: Change | None = None


def start_view(
    recording: Recording, folder: str | None, live_from: int | None, tools: str
) -> Iterator[Block]:
    """Say what will happen. `folder` is the recorded one, and `tools` those that will run."""
    calls = plural(len(recording.calls), "model call")
    live = "" if live_from is None else f", live from call {live_from}"
    yield _said(f"Replaying the {calls} of run {short_id(recording.run.id)}{live}.")
    yield _said(f"{tools} really run, in {os.getcwd()}, as the recorded replies ask.", "yellow")
    if (move := Move(folder, os.getcwd())).is_moved:
        yield _said(f"Where a reply names {move.old}, it will name {move.new}.")
    for warning in state_warnings(recording, Path.cwd()):
        yield _said(f"Not in the starting state. {warning}", "yellow")


def end_view(outcome: Outcome, live_option: str) -> Iterator[Block]:
    """Say how a replay went. `live_option` is how to go live, with `{}` for the call's number."""
    if departure := outcome.departure:
        yield from departure_view(outcome)
        option = live_option.format(departure.call)
        yield Line(f"  To ask the model from there on, use {option}", never_cut=True)
    for change in outcome.changes[:_CHANGES_SHOWN]:
        yield from _change(f"At call {change.call}, {change.what}.", change, "yellow")
    if (more := len(outcome.changes) - _CHANGES_SHOWN) > 0:
        yield _said(f"And {plural(more, 'more change')}.", "yellow")
    recording = outcome.recording
    live = f", and {plural(outcome.live, 'request')} went live" if outcome.live else ""
    yield _said(f"Replayed {outcome.served} of {plural(len(recording.calls), 'call')}{live}.")
    if outcome.run and outcome.run != recording.run.id:
        if recording.file:
            yield suggestion("  $ ", f"afterlog import {shlex.quote(recording.file)}")
        yield suggestion(
            "  $ ", f"afterlog diff {short_id(recording.run.id)} {short_id(outcome.run)}"
        )


def departure_view(outcome: Outcome) -> Iterator[Block]:
    """Say where and why the program departed from the recording."""
    if change := outcome.departure:
        text = f"The replay departed from the recording at call {change.call}: {change.what}."
        yield from _change(text, change, "red")


def calls_view(recording: Recording) -> Iterator[Block]:
    """List the model calls, with the numbers that `--live-from` takes."""
    yield Table((*_CALL_COLUMNS, Column("reply", min_width=20)), [*map(_row, recording.calls)])


def _row(call: RecordedCall) -> list[Cell]:
    span = call.span
    words, tools = one_line(first_words(span.data.get("output")), 80), requested_tools(span)
    error = "" if span.status == "ok" else one_line(span.error or span.status, 80)
    said = [(words and f"“{words}”", "dim shrinks"), (tools and f"→ {tools}", ""), (error, "red")]
    reply: list[str | Styled] = []
    for text, style in said:
        reply += [Styled(f" {text}" if reply else text, style)] if text else []
    return [str(call.number), Styled(span.id[:8], "cyan"), one_line(span.model or ""), reply]


def _change(text: str, change: Change, style: str) -> Iterator[Block]:
    yield _said(text, style)
    if change.words:
        yield Line(["  ", *marked_words(list(change.words))], flows=True)


def _said(text: str, style: str = "") -> Line:
    return Line(
        [Styled("afterlog: ", "dim"), Styled(" ".join(text.split()), style)], never_cut=True
    )
