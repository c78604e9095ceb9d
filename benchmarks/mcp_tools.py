"""Time each MCP tool over stdio, on a run of 50 spans and on one of 10,000 with 1 MB values."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from harness import AFTERLOG, command_job, heading, medians, row, sandbox
from mcp import Client, StdioServerParameters

from afterlog.config.settings import Privacy
from afterlog.model.records import END, START, Artifact, Record, Usage
from afterlog.model.times import SECOND, format_timestamp, now
from afterlog.storage.writer import Writer

SPAN = f"{2:016x}"
QUERY = "SELECT name, count(*), sum(duration_ms) FROM spans GROUP BY name"
# A tool, its arguments, and the command that answers the same question.
JOBS: list[tuple[str, dict[str, Any], list[str]]] = [
    ("list_runs", {}, ["runs"]),
    ("why", {"run": "1"}, ["why", "1"]),
    ("outline", {"run": "1"}, ["show", "1"]),
    ("span", {"run": "1", "span": SPAN}, ["show", "1", "--span", SPAN]),
    ("artifact", {"run": "1", "name": "brief.md"}, ["artifact", "1", "brief.md"]),
    ("events", {"run": "1"}, ["events", "1", "--tail", "50"]),
    ("search", {"text": "file-7"}, ["search", "file-7"]),
    ("report", {"run": "1"}, ["report", "1"]),
    ("diff", {"run": "1", "other": "2"}, ["diff", "1", "2"]),
    ("cost", {}, ["cost"]),
    ("check", {"run": "1"}, ["check", "1"]),
    ("sql", {"query": QUERY}, ["sql", QUERY]),
    ("annotate", {"run": "2", "note": "seen"}, ["emit", "annotation", "note=seen"]),
    ("decide", {"run": "2", "decision": "go"}, ["emit", "agent.decision", "decision=go"]),
    ("run_command", {"command": "true"}, ["run", "true"]),
    ("save_command", {"name": "t", "command": "true", "intent": "time it"}, []),
    ("list_commands", {}, []),
    ("run_saved", {"name": "t"}, ["run", "true"]),
    ("save_check", {"name": "safe", "rule": {"never": "deploy"}}, []),
]


def records(run: int, spans: int, size: int, rng: random.Random) -> Iterator[Record]:
    started = now() - 2 * spans * SECOND
    text = "\n".join(f"line {rng.random()} of the text" for _ in range(size // 36))
    for number in range(1, spans + 1):
        ids: dict[str, Any] = {"v": 1, "run": str(run).ljust(32, "0"), "span": f"{number:016x}"}
        step: dict[str, Any] = {"kind": "tool", "data": {"path": f"file-{rng.randrange(500)}"}}
        if number == 2:
            brief = Artifact("brief.md", "text", text)
            step = {"data": {"input": text, "output": text[::-1]}, "artifacts": [brief]}
        elif number % 2 == 0:
            step = {"kind": "model", "data": {"model": "gpt-5"}, "usage": Usage(900, 90)}
        parent = f"{1:016x}" if number > 1 else None
        start, name = started + number * SECOND, step.get("kind", "brief")
        yield Record(
            ts=format_timestamp(start), type=START, parent=parent, name=name, **ids, **step
        )
        end = start + (SECOND // 2 if parent else spans * SECOND)
        error = "no such file" if rng.random() < 0.03 else None
        yield Record(
            ts=format_timestamp(end),
            type=END,
            status="error" if error else "ok",
            error=error,
            **ids,
        )


def measure(folder: Path, title: str, rounds: int) -> None:
    server = StdioServerParameters(
        command=AFTERLOG, args=["mcp", "--allow-run"], env={"AFTERLOG_DIR": f"{folder}/store"}
    )
    with start_blocking_portal() as portal:

        def connect() -> None:
            with portal.wrap_async_context_manager(Client(server)) as client:
                portal.call(client.list_tools)

        heading(title)
        row("Start, list the tools, stop", f"{medians({'': connect}, 3)[''] * 1000:.0f} ms")
        with portal.wrap_async_context_manager(Client(server)) as client:

            def call_tool(tool: str, arguments: dict[str, Any]) -> int:
                result = portal.call(client.call_tool, tool, arguments)
                assert not result.is_error, result
                return len(result.content[0].text)

            for tool, arguments, cli_arguments in JOBS:
                size = call_tool(tool, arguments)
                baseline = (
                    {"command": command_job(AFTERLOG, *cli_arguments)} if cli_arguments else {}
                )
                times = medians({"tool": partial(call_tool, tool, arguments), **baseline}, rounds)
                ours = (f"`{tool}`, {size:,} characters", f"{times['tool'] * 1000:.1f} ms")
                if command := times.get("command"):
                    theirs = f"`afterlog {cli_arguments[0]}`, {command * 1000:.0f} ms"
                    row(*ours, theirs, f"{command / times['tool']:.1f}x")
                else:
                    row(*ours)


def main() -> None:
    rng = random.Random(1)
    for spans, size, rounds in ((50, 2000, 5), (10_000, 10**6, 3)):
        with sandbox() as folder:
            (folder / "afterlog.toml").write_text('[[check]]\nnever = "rm"\n')
            for run in (1, 2):
                writer = Writer(folder / "store", "bench", Privacy())
                writer.write_all(records(run, spans, size, rng))
            measure(folder, f"MCP tools: {spans:,} spans, values of {size:,} bytes", rounds)


if __name__ == "__main__":
    main()
