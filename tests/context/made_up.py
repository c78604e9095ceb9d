"""A made-up Claude Code session, whose token counts are known because it does the billing."""

import json
from pathlib import Path

from support import T0

from afterlog.model.times import SECOND, format_timestamp

MODEL = "claude-sonnet-4-5"
RATES = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
PRICES = '[prices."claude-*"]\n' + "".join(f"{kind} = {usd}\n" for kind, usd in RATES.items())


def text_of_size(tokens):
    return ("lorem ipsum " * tokens)[: round((tokens - 20) * 3.5)]


class Session:
    """`window` lists what the next call is sent, as [name, tokens]. `bills` is by name."""

    def __init__(self, name="session", start=20_000):
        self.name, self.rows, self.at, self.model = name, [], T0, MODEL
        self.window, self.cached = [["start", start]], 0
        self.bills, self.calls, self.misses = {}, {}, []
        self._cause = None

    def row(self, type, seconds=1, **fields):
        self.at += seconds * SECOND
        key = f"{self.name}-{len(self.rows)}"
        parent = next((row["uuid"] for row in reversed(self.rows) if "uuid" in row), None)
        self.rows.append(
            {"type": type, "uuid": key, "parentUuid": parent, "sessionId": self.name}
            | {"timestamp": format_timestamp(self.at), "cwd": "/work/shop", **fields}
        )
        return key

    def prompt(self, name, tokens=0):
        text = f"{name}\n{text_of_size(tokens)}" if tokens else name
        self.row("user", message={"role": "user", "content": text})
        if self.calls:
            self.window.append([name, tokens or 25])

    def reply(self, name, tokens, tool=None, **arguments):
        """Make a call, and bill each thing in the window for it, one at a time."""
        size, position = sum(tokens for _, tokens in self.window), 0
        if self._cause:
            self.misses.append((self._cause, min(self.cached, size)))
            self.cached, self._cause = 0, None
        for held, length in self.window:
            read = min(max(self.cached - position, 0), length)
            usd = read * RATES["cache_read"] + (length - read) * RATES["cache_write"]
            self.bills[held] = self.bills.get(held, 0) + usd / 1e6
            self.calls[held] = self.calls.get(held, 0) + 1
            position += length
        self.bills[name] = tokens * RATES["output"] / 1e6
        key = f"{self.name}-{len(self.rows)}"
        blocks = [{"type": "text", "text": name}]
        if tool:
            blocks.append({"type": "tool_use", "id": f"t-{key}", "name": tool, "input": arguments})
        usage = {"input_tokens": 0, "output_tokens": tokens}
        usage |= {"cache_read_input_tokens": self.cached}
        usage |= {"cache_creation_input_tokens": size - self.cached}
        message = {"id": f"m-{key}", "model": self.model, "content": blocks, "usage": usage}
        self.row("assistant", message=message | {"stop_reason": "tool_use" if tool else "end_turn"})
        self.window.append([name, tokens])
        self.cached = size
        return f"t-{key}"

    def use(self, tool, name, tokens, reply=None, reply_tokens=100, hidden=0):
        """Call a tool on `name`. `hidden` tokens enter the window and no row says so."""
        key = "file_path" if tool in ("Read", "Edit") else "command"
        call = self.reply(reply or f"using {name}", reply_tokens, tool, **{key: name})
        block = {"type": "tool_result", "tool_use_id": call, "content": text_of_size(tokens)}
        self.row("user", message={"role": "user", "content": [block]})
        self.window.append([name, tokens + hidden])

    def pause(self, minutes):
        self.at += minutes * 60 * SECOND
        self._cause = self._cause or "expired"

    def switch_model(self):
        self.model = "claude-opus-4-5" if self.model == MODEL else MODEL
        self._cause = "model" if self._cause != "compaction" else self._cause

    def compact(self, name, tokens):
        self.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
        message = {"role": "user", "content": text_of_size(tokens)}
        self.row("user", isCompactSummary=True, message=message)
        self.window[1:] = [[name, tokens]]
        self._cause = "compaction"

    def save(self, store):
        """Import the session, and return its run's id."""
        path = Path(f"{self.name}.jsonl")
        path.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
        store.import_files(path)
        return store.run(self.name).id


def checkout_session():
    """The session in the README."""
    session = Session("checkout", start=21_400)
    session.prompt("Fix the rounding bug in checkout")
    session.use("Read", "src/cart.py", 6_200)
    session.use("Read", "tests/fixtures/orders.json", 41_000)
    for attempt in range(1, 15):
        session.use("Read", f"src/tax/rule_{attempt}.py", 900 + attempt * 70)
        session.use("Edit", "src/cart.py", 60, reply_tokens=450)
        session.use("Bash", "pytest -v", 3_900)
        if attempt == 9:
            session.reply("Should totals round per line?", 80)
            session.pause(47)
            session.prompt("Per order")
    session.reply("Fixed.", 200)
    return session
