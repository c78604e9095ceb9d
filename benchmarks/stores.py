"""Generate large stores with the real writer. The same arguments give the same runs.

python benchmarks/stores.py FOLDER [RECORDS]
"""

import hashlib
import random
import re
import shutil
import sys
from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from afterlog.config.settings import Privacy
from afterlog.model.records import END, START, UPDATE, Artifact, Finding, Record, Usage
from afterlog.model.times import SECOND, format_timestamp, now
from afterlog.storage.writer import stem_for, writer_for

RARE_WORD = "quaternion_slerp"
"""A word that is in about one long output in a hundred."""

_LONG_OUTPUT_SHARE = 0.03
_LONG_OUTPUT_WORDS = 500
_RUN_ID = re.compile(rb'run":"[0-9a-f]{32}')  # the end of the key `run` or `session_run`
_MODELS = ("claude-sonnet-4-5", "claude-haiku-4-5", "gpt-5-mini", "gpt-5")
_STAGES = ("plan", "implement", "verify", "review")
_COMMANDS = ("pytest -q", "ruff check .", "git diff", "npm test", "make build", "git status")
_ERRORS = (
    "timed out after {n} s",
    "FileNotFoundError: no such file: {path}",
    "429 rate limit exceeded, retry in {n} s",
    "AssertionError: expected {n} rows in {path}",
    "permission denied: {path}",
)
_RULES = ("missing-constraint", "too-long", "off-topic", "no-tests", "bad-citation")
_SYLLABLES = [
    a + b for a in "bcdfghklmnprstvw" for b in ("a", "e", "i", "o", "u", "en", "ar", "is")
]


class RunGenerator:
    """Generates agents' runs: stages, model calls, tools, commands, attempts, waits and events.

    Text is drawn from 20,000 words with the frequencies of a natural language.
    """

    def __init__(self, seed: int = 1) -> None:
        self._random = rng = random.Random(seed)
        words = ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 4))) for _ in range(20_000)]
        words[:8] = "the", "to", "of", "error", "file", "return", "→", "naïve"
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
        self._prose = rng.choices(words, cum_weights=weights, k=1_000_000)
        self._paths = [f"src/{a}/{b}.py" for a, b in zip(words[99:699], words[700:], strict=False)]
        self._run, self._clock = "", 0
        self._records: list[Record] = []

    def run(self, scope: str, start_us: int, records: int) -> list[Record]:
        """Return one finished run of about `records` records."""
        rng = self._random
        self._run, self._clock, self._records = rng.randbytes(16).hex(), start_us, []
        agent = rng.choice(("coder", "reviewer", "planner"))
        root = self._start(None, "agent", self._text(5), {"agent": agent}, scope=scope)
        model = rng.choice(_MODELS)
        while len(self._records) < records - 1:
            name = rng.choice(_STAGES)
            stage = self._start(root, "step", name, {"stage": name})
            for _ in range(rng.randint(3, 20)):
                self._model_and_tool_call(stage, model)
                if len(self._records) >= records - 2:
                    break
            if records > 50 and rng.random() < 0.2:
                self._attempts(stage, model)
            self._end(stage, 0.01)
        self._end(root, 0.01, "gave up" if rng.random() < 0.1 else None)
        return self._records

    def _model_and_tool_call(self, parent: str, model: str) -> None:
        rng = self._random
        self._model_call(parent, model)
        path = rng.choice(self._paths)
        if rng.random() < 0.3:
            command = rng.choice(_COMMANDS)
            tool = self._start(parent, "command", command.split()[0], {"command": command})
        else:
            name = rng.choice(("Read", "Read", "Edit", "Grep", "Write"))
            tool = self._start(parent, "tool", name, {"input": {"file_path": path}})
        if rng.random() < 0.4:
            decision = {"guard": "file-churn", "action": rng.choice(("allowed", "blocked"))}
            self._add("guard.decision", tool, id=rng.randbytes(8).hex(), data=decision)
        output = self._text(rng.randint(1, 16))
        if rng.random() < _LONG_OUTPUT_SHARE:
            output = self._text(_LONG_OUTPUT_WORDS)
            if rng.random() < 0.01:
                output += f" {RARE_WORD}"
        failed = rng.random() < 0.06
        error = rng.choice(_ERRORS).format(n=rng.randint(1, 90), path=path) if failed else None
        self._end(tool, 0.8, error, data={"output": output})
        if rng.random() < 0.05:
            self._end(self._start(parent, "wait", "approval", None), 20)

    def _model_call(self, parent: str, model: str) -> None:
        rng = self._random
        call = self._start(parent, "model", "chat", {"model": model})
        usage = Usage(rng.randint(3, 900), rng.randint(20, 900), rng.randint(0, 90_000))
        self._add(UPDATE, call, usage=usage)
        self._end(call, 3, data={"output": self._text(rng.randint(1, 12))})

    def _attempts(self, parent: str, model: str) -> None:
        for findings_left in range(self._random.randint(1, 3), -1, -1):
            attempt = self._start(parent, "attempt", "draft", {"limit": 4})
            self._add(UPDATE, attempt, artifacts=[Artifact("brief.md", "text", self._text(60))])
            self._model_call(attempt, model)
            self._add(
                UPDATE,
                attempt,
                findings=[*map(Finding, self._random.sample(_RULES, findings_left))],
            )
            self._end(attempt, 0.01)

    def _start(self, parent: str | None, kind: str, name: str, data: Any, **fields: Any) -> str:
        span = self._random.randbytes(8).hex()
        self._add(START, span, parent=parent, kind=kind, name=name, data=data, **fields)
        return span

    def _end(self, span: str, seconds: float, error: str | None = None, **fields: Any) -> None:
        self._clock += round(self._random.expovariate(1 / seconds) * SECOND)
        self._add(END, span, status="error" if error else "ok", error=error, **fields)

    def _add(self, type: str, span: str, **fields: Any) -> None:
        self._clock += 137
        record = Record(
            v=1, ts=format_timestamp(self._clock), type=type, run=self._run, span=span, **fields
        )
        self._records.append(record)

    def _text(self, words: int) -> str:
        start = self._random.randrange(len(self._prose) - words)
        return " ".join(self._prose[start : start + words])


def build(store: Path, records: int = 1_000_000, *, per_run: int = 500) -> list[str]:
    """Fill a store with 25 days of runs in 20 scopes, and return their ids, oldest first.

    The scopes are `project-0` to `project-19`. Runs vary in size around `per_run` records.
    """
    generator = RunGenerator()
    day = 86_400 * SECOND
    first_start, written, ids = now() - 26 * day, 0, []
    for number, size in enumerate(_sizes(per_run)):
        if written >= records:
            break
        scope = f"project-{number % 20}"
        run = generator.run(scope, first_start + 25 * day * written // records, size)
        write_run(store, scope, run)
        written += len(run)
        ids.append(run[0].run or "")
    return ids


def write_run(store: Path, scope: str, run: list[Record]) -> None:
    writer_for(store, scope, Privacy(), stem_for("month", run[0].run, run[0].ts)).write_all(run)


def copy_with_new_ids(source: Path, target: Path, copy_number: int) -> None:
    """Copy one store's file pairs into another, with run and call ids unique to this copy.

    Without new call ids, the copied model calls would be findings_left out of totals as duplicates.
    """

    @cache
    def with_new_run_id(field: bytes) -> bytes:
        return b'run":"' + hashlib.md5(b"%d %s" % (copy_number, field)).hexdigest().encode()

    for path in (source / "traces").glob("*/*"):
        copy = target / "traces" / f"{copy_number}-{path.parent.name}" / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".ndjson":
            lines = _RUN_ID.sub(lambda match: with_new_run_id(match[0]), path.read_bytes())
            copy.write_bytes(lines.replace(b'"call":"', b'"call":"%d-' % copy_number))
        else:
            shutil.copyfile(path, copy)


def _sizes(mean: int) -> Iterator[int]:
    rng = random.Random(mean)
    while True:
        yield max(3, round(rng.gammavariate(2, mean / 2)))


if __name__ == "__main__":
    run_ids = build(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    print(f"{len(run_ids):,} runs in {sys.argv[1]}")
