"""Rendering changes to agents' settings, and the state of their hooks."""

import difflib
from collections.abc import Callable, Iterator, Sequence

from afterlog.formats.agents import agents_with_hooks
from afterlog.importing.hooks.install import HookStatus, SettingsChange
from afterlog.render.text import Block, Column, Line, Styled, Table

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_STATE_STYLES = {"installed": "green", "not installed": ""}
NEXT_STEPS = {
    agent.name: step for agent in agents_with_hooks() if (step := agent.hook_settings().next_step)
}
"""What the user must do after installing hooks, by agent."""


def change_view(change: SettingsChange, done: str, mask: Callable[[str], str]) -> Iterator[Block]:
    """Yield a diff of a change, masked because settings hold keys. `done` is the verb to show."""
    if change.after == change.before:
        yield Line(f"{change.agent}: nothing to change in {change.path}", never_cut=True)
        return
    before, after = (mask(text).splitlines() for text in (change.before, change.after))
    for line in list(difflib.unified_diff(before, after, n=0, lineterm=""))[2:]:
        yield Line(Styled(line, _DIFF_STYLES[line[0]]), never_cut=True)
    yield Line(Styled(f"{change.agent}: {done} {change.path}", "bold"), never_cut=True)


def status_view(statuses: Sequence[HookStatus]) -> Iterator[Block]:
    """Yield a table of each agent's hooks, then the reasons why any would not run."""
    rows = [
        (status.agent, Styled(status.state, _STATE_STYLES.get(status.state, "yellow")), status.path)
        for status in statuses
    ]
    yield Table([Column("agent"), Column("hooks"), Column("settings")], rows)
    for status in statuses:
        if status.reason:
            yield Line(f"{status.agent}: {status.reason}", never_cut=True)
