"""Run and span ids, which are W3C trace and span ids."""

import hashlib
import os
import re
from collections.abc import Iterable
from itertools import pairwise
from time import time

from afterlog.model.lists import common_prefix_length

_RUN_ID = re.compile(r"[0-9a-f]{32}")
_TRACEPARENT = re.compile(r"([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")
_YEAR_2024 = "018cc251f400"  # its first millisecond, in hex

_unused_ids: list[str] = []  # asking the system for each id would cost more than writing its record
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unused_ids.clear)


def new_run_id() -> str:
    return new_span_id() + new_span_id()


def new_span_id() -> str:
    """Return a random span id."""
    try:
        return _unused_ids.pop()
    except IndexError:
        fresh, *others = os.urandom(8 * 256).hex(" ", 8).split()
        _unused_ids.extend(others)
        return fresh


def hash_text(*parts: str) -> str:
    """Return the SHA-256, in hex, of some strings joined by NUL."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def derive_run_id(*parts: str) -> str:
    """Return a run id that depends only on the parts, so a source read twice is one run."""
    return hash_text(*parts)[:32]


def derive_span_id(*parts: str) -> str:
    """Return a span id that depends only on the parts."""
    return hash_text(*parts)[:16]


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None


def short_id(run: str) -> str:
    """Return the start of a run's id, to show: as much as it takes to reach its random digits."""
    if run[8:16] == "00000000":  # 64 random bits, after zeros or the time, as in Jaeger and Datadog
        return run if run[16:20] == "0000" else run[:24]  # unless it is a counter
    # A time in milliseconds, as in Logfire's ids and UUIDv7, whose next digit is always 7.
    begins_with_time = _YEAR_2024 <= run[:12] <= f"{int(time() + 86_400) * 1000:012x}"
    return run[: 18 if begins_with_time else 8]


def short_ids(runs: Iterable[str]) -> dict[str, str]:
    """Return the short id of each run in a list, made longer if another there begins with it."""
    shown = {run: short_id(run) for run in runs}
    for pair in pairwise(sorted(shown)):
        same = common_prefix_length(*pair)
        for run in pair:
            if same >= len(shown[run]):
                shown[run] = run[: same + 4]  # a few more, for the runs that are not in the list
    return shown


def parse_traceparent(text: str) -> tuple[str, str] | None:
    """Return the run and span ids of a W3C `traceparent`, or None if it is not valid."""
    match = _TRACEPARENT.fullmatch(text.strip())
    if not match:
        return None
    version, run, span, extra = match.groups()
    if version == "ff" or (version == "00" and extra) or not (int(run, 16) and int(span, 16)):
        return None
    return run, span


def traceparent(run: str, span: str) -> str:
    """Return the W3C `traceparent` that names a span."""
    return f"00-{run}-{span}-01"
