"""Sessions that the first release read wrongly. `release-1/` is the store that it made of them.

It was given `HOOKS` too. Never make it again, and so never change these sessions.
"""

import shutil
from pathlib import Path

from importing.transcripts import Claude, Codex, exited, uuid7

from afterlog.importing.progress import progress_key

PLAN, PLANNER, WORKTREE, DELEGATING, NAMED, MASKED, SHAPE, CLEARED = (
    f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12345678"
)
CODEX = uuid7(10)
SECRET = "correct-horse-" + "battery-staple"
_PLAN = "Implement the following plan:\n\n# Add coupons\n\n1. A field."

HOOKS = [
    {"hook_event_name": event, "session_id": WORKTREE, "cwd": "/code/shop/.worktrees/2", **fields}
    for event, fields in (
        ("UserPromptSubmit", {"prompt": _PLAN}),
        ("PreToolUse", {"tool_name": "Bash", "tool_use_id": "t3", "tool_input": {"command": "ls"}}),
        ("PostToolUse", {"tool_name": "Bash", "tool_use_id": "t3", "tool_response": "a.py"}),
    )
]


def _simple(session, prompt=_PLAN, output="a.py", **where):
    key, rows = session[0], Claude(session, **where)
    rows.common["gitBranch"] = "main"
    rows.user(0, prompt, uuid=f"u{key}").use(1, f"m{key}", f"t{key}", command="ls")
    return rows.result(2, f"t{key}", output).reply(3, f"n{key}", "Done", "end_turn")


def save_all(folder):
    """Write the transcripts, and return their paths by name."""
    plan = Claude(PLAN).user(10, _PLAN, sessionId=PLANNER).reply(11, "p1", "Done", "end_turn")
    agent = Claude(DELEGATING, agent="a1").user(2, "List").reply(3, "s1", "Let me look")
    agent.use(3, "s1", "st1", "Glob", row={"output": 50}).result(4, "st1", "a.py")
    delegating = Claude(DELEGATING).user(0, "Survey").use(1, "d1", "dt1", "Agent")
    for row in (agent.rows[1], *agent.rows[3:]):
        data = {"type": "agent_progress", "agentId": "a1", "message": row}
        delegating.row(2, "progress", data=data, parentToolUseID="dt1")
    delegating.result(6, "dt1", "One", toolUseResult={"status": "completed", "agentId": "a1"})
    codex = Codex().turn(1, uuid7(11), "Test").call(2, "c1", cmd="make test").tokens(2)
    codex.output(3, "c1", "Chunk ID: 1\nProcess running with session ID 7\nOutput:\n")
    codex.call(4, "c2", "write_stdin", session_id=7).tokens(4).output(9, "c2", exited(1, "FAIL"))
    cleared = _simple(CLEARED, "A private matter", cwd="/code/diary")
    sessions = {
        "plan": plan,
        "planner": _simple(PLANNER, "Make a plan"),
        "worktree": _simple(WORKTREE, cwd="/code/shop/.worktrees/2"),
        "delegating": delegating.reply(7, "d2", "Done", "end_turn"),
        "agent": agent.reply(5, "s2", "One", "end_turn"),
        "named": _simple(NAMED),
        "masked": _simple(MASKED, output=f"It is {SECRET}"),
        "shape": _simple(SHAPE, output="A private result"),
        "cleared": cleared.note("cost-state", totalCostUSD=1).note("cost-state", totalCostUSD=2),
    }
    paths = {name: rows.save(Path(folder, f"{name}.jsonl")) for name, rows in sessions.items()}
    return paths | {"codex": codex.answer(10).save(folder)}


def restore(store_path):
    """Make the old store, as if imported from the folder `sessions`. Return the files by name."""
    paths = save_all(Path("sessions").resolve())
    shutil.copytree(Path(__file__).with_name("release-1"), store_path)
    state = (store_path / "state.ndjson").read_text()
    for name, path in paths.items():
        state = state.replace(f"<{name}>", progress_key(str(path)))
    (store_path / "state.ndjson").write_text(state)
    return paths
