"""Run and span ids, which are W3C trace and span ids."""

import hashlib
import os
import re

_RUN_ID = re.compile(r"[0-9a-f]{32}")
_TRACEPARENT = re.compile(r"([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")

_spare: list[str] = []  # asking the system for each id would cost more than writing its record
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_spare.clear)


def new_run_id() -> str:
    return new_span_id() + new_span_id()


def new_span_id() -> str:
    try:
        return _spare.pop()
    except IndexError:
        fresh, *others = os.urandom(8 * 256).hex(" ", 8).split()
        _spare.extend(others)
        return fresh


def hash_text(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()


def derive_run_id(*parts: str) -> str:
    """The same run id for the same parts, so that a source read twice gives one run."""
    return hash_text(*parts)[:32]


def derive_span_id(*parts: str) -> str:
    return hash_text(*parts)[:16]


def is_run_id(text: str) -> bool:
    return _RUN_ID.fullmatch(text) is not None


def parse_traceparent(text: str) -> tuple[str, str] | None:
    """The run and span that a W3C `traceparent` names, or None if it is not valid."""
    match = _TRACEPARENT.fullmatch(text.strip())
    if not match:
        return None
    version, run, span, extra = match.groups()
    if version == "ff" or (version == "00" and extra) or not (int(run, 16) and int(span, 16)):
        return None
    return run, span


def traceparent(run: str, span: str) -> str:
    return f"00-{run}-{span}-01"
