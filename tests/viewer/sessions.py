"""Made-up runs for the Conversation and Context tabs."""

import json

from context.made_up import checkout_session
from importing.transcripts import Claude
from viewer.scenes import MARKUP, png

import afterlog

PLAN = """\
## The cause

`total` rounds **each line**, so a large order drifts by a cent:

| Order | Charged | Due |
|---|--:|--:|
| 3 mugs | 29.97 | 29.96 |

```python
def total(lines):
    return sum(round(line.price, 2) for line in lines)  # too early
```
"""
HOSTILE = f"""\
{MARKUP}

<iframe src="http://127.0.0.1:1/frame"></iframe> ![chart](http://127.0.0.1:1/pixel.png)
[run](javascript:window.pwned=1) [open](vscode://file/etc/passwd) [here](//127.0.0.1:1/x)
[https://bank.example](https://thief.example/login)

```{MARKUP}
{MARKUP}
```
"""
LOG = "".join(f"line {number} of the log\n" for number in range(300)) + "1 failed"


def save_fix(store, folder):
    """Import a session with Markdown, an edit, a sub-agent, a commit and hostile text."""
    main = Claude("fix").user(0, "Totals are off by a cent. Why?").reply(1, "m1", PLAN)
    main.use(2, "m1", "t1", command="pytest -q").result(9, "t1", f"Exit code 1\n{LOG}", error=True)
    main.use(10, "m2", "t2", "Agent", description="Find the callers", prompt="Who calls `total`?")
    main.result(20, "t2", "Only **checkout** does.", toolUseResult={"agentId": "a1"})
    main.reply(21, "m3", "Shall I round once?", "end_turn").done(21).user(60, "Yes, and commit it")
    edit = {"old_string": "return round(x)\npass", "new_string": 'return "exact"\npass'}
    main.use(61, "m4", "t3", "Edit", file_path="/code/shop/src/cart.py", **edit)
    main.result(62, "t3", "Updated.")
    main.use(63, "m5", "t4", command="git commit -am 'Round once' && gh pr create")
    main.result(64, "t4", "[main 9fceb02] Round once\nhttps://github.com/acme/shop/pull/7")
    main.reply(65, "m6", HOSTILE, "end_turn").done(65)
    helper = Claude("fix", agent="a1").user(11, "Who calls `total`?")
    helper.use(12, "s1", "u1", "Grep", pattern="total").result(13, "u1", "src/checkout.py")
    helper.reply(19, "s2", "Only **checkout** does.", "end_turn")
    helper.save(folder / "fix/subagents/agent-a1.jsonl")
    store.import_files(main.save(folder / "fix.jsonl"))
    return store.run("fix").id


def long_session(name, turns):
    """Return a session with three messages in each turn."""
    session = Claude(name)
    for turn in range(1, turns + 1):
        add_turn(session, turn)
    return session


def add_turn(session, turn):
    at = turn * 10
    session.user(at, f"Question {turn}?").use(at + 1, f"a{turn}", f"t{turn}", command=f"ls {turn}")
    session.result(at + 2, f"t{turn}", LOG).reply(at + 3, f"b{turn}", f"Answer {turn}.", "end_turn")
    return session.done(at + 3)


def save_costly(store, folder):
    """Import a session with a large file in its window, a cache miss and a compaction."""
    session = checkout_session()
    session.compact("summary", 2000)
    session.prompt("Now the docs")
    session.reply("Done.", 50)
    path = folder / "checkout.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in session.rows))
    store.import_files(path)
    return store.run("checkout").id


def record_support(recorder=afterlog):
    """Record a program's chat, whose first tool call has no span. Return the run's id."""
    asked = {"id": "c1", "type": "function"}
    asked["function"] = {"name": "track", "arguments": '{"order": 7}'}
    history = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Where is it?"},
    ]
    with recorder.span("support", kind="agent") as root:
        with recorder.span("chat", kind="model", input=history) as call:
            call.set(output=[{"role": "assistant", "tool_calls": [asked]}])
        history.append({"role": "assistant", "tool_calls": [asked]})
        history.append({"role": "tool", "tool_call_id": "c1", "content": LOG})
        with recorder.span("chat", kind="model", input=history) as call:
            call.set(output="In *Oslo*.")
        with recorder.span("draw", kind="tool", patch="north") as tool:
            tool.artifact("map.png", png())
    return root.run
