"""The cache of per-run results, from which reports on many runs are added up."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from hashlib import blake2b
from typing import TypeVar

from msgspec import msgpack

from afterlog.index.base import Index, Summary
from afterlog.index.merging import gc_paused
from afterlog.model.rows import Run

T = TypeVar("T")

RunGroup = list[Run]
"""A run, followed by the runs that are shown inside it."""

_PACKAGES_WITH_RULES = ("model", "config", "analysis", "operations")


def cached_summaries(
    index: Index,
    groups: Sequence[RunGroup],
    compute: Callable[[RunGroup], T],
    *,
    kind: str,
    result_type: type[T],
    settings: object,
    clock_key: Callable[[RunGroup], object] | None = None,
) -> Iterator[T]:
    """Yield `compute(group)` for each group, from the index's cache where it is still valid.

    Nothing is cached for a group with a running run, since that grows longer all the time.

    Args:
        kind: The name of the result. The index keeps one summary of each kind for a run.
        settings: Everything else that the result depends on. Its `ascii()` is part of the key.
        clock_key: For a result that depends on the time, returns a value that changes when it does.
    """
    versions = index.versions([run.id for group in groups for run in group])
    stored = index.summaries(kind, [group[0].id for group in groups])
    common = blake2b(ascii((_rules_checksum(), settings)).encode(), digest_size=8).digest()
    new: dict[str, Summary] = {}
    bodies = []
    for group in groups:
        run_id = group[0].id
        clock = clock_key(group) if clock_key else None
        # The runs themselves are in the key, since they were loaded before their versions were.
        inputs = msgpack.encode((common, clock, group, _states(index, group, versions)))
        key = blake2b(inputs, digest_size=12).hexdigest()
        summary = stored.get(run_id)
        if not summary or summary.key != _with_checksum(key, summary.body):
            with gc_paused():
                body = msgpack.encode(compute(group))
            summary = Summary(_with_checksum(key, body), body)
            if all(run.status != "running" for run in group):
                new[run_id] = summary
        bodies.append(summary.body)
    if new:
        index.save_summaries(kind, new, versions)
    return map(msgpack.Decoder(result_type).decode, bodies)


def fingerprint(index: Index, runs: RunGroup) -> str:
    """Return a string that changes when the runs' records, scope labels or liveness do."""
    return ascii(_states(index, runs, index.versions([run.id for run in runs])))


def _with_checksum(key: str, body: bytes) -> str:
    """Add a checksum to a key, so that a damaged summary is computed again."""
    return f"{key}-{zlib.crc32(body):08x}"


def _states(index: Index, runs: RunGroup, versions: Mapping[str, str]) -> list[object]:
    return [
        (run.id, versions.get(run.id), run.scope, list(map(index.liveness, run.writers)))
        for run in runs
    ]


@cache
def _rules_checksum() -> int:
    """Return a checksum of the code that draws conclusions, so that better rules apply at once."""
    root = os.path.dirname(os.path.dirname(__file__))
    checksum = 0
    for package in _PACKAGES_WITH_RULES:
        for folder, subfolders, names in os.walk(f"{root}/{package}"):
            subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
            for name in sorted(names):
                if name.endswith(".py"):
                    with open(f"{folder}/{name}", "rb", buffering=0) as file:
                        checksum = zlib.crc32(file.read(), checksum)
    return checksum
