"""Finds the calls of an imported session that were most likely waiting for permission.

A transcript has no record of a permission prompt that was accepted. Its time is inside the call.
"""

import re
from bisect import bisect
from collections import defaultdict

from afterlog.analysis.shell import arguments, commands, script_of
from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace

LIKELY_WAIT = "likely waiting for permission"

_FILE_TOOLS = frozenset(
    {"read", "edit", "write", "multiedit", "notebookedit", "apply_patch", "patch", "replace"}
    | {"read_file", "write_file", "view", "create"}
)
_FILE_TOOL_LIMIT_US = 30 * SECOND
# Claude Code stops a command after two minutes, or up to ten if it asks, unless those limits have
# been raised. So only a command that cannot be slow is judged by the first.
_QUICK_COMMAND_LIMIT_US = 130 * SECOND
_ANY_COMMAND_LIMIT_US = 3600 * SECOND
_QUICK_COMMAND = (
    r"(?:ls|pwd|cd|echo|cat|head|tail(?! -\w*[fF])|sed|grep|wc|mkdir"
    r"|git (?:-C \S+ )?(?:status|diff|log|show|add|branch))(?: |$)"
)


def likely_permission_waits(trace: Trace) -> set[str]:
    """Return the ids of the calls that took far longer than their tools can need.

    A call that was only queued behind a slow one is left out. So is one in which a hook or a
    denial has recorded the real wait.
    """
    if not (trace.root.origin and "session" in trace.root.data):
        return set()
    slow = [
        span
        for span in trace.spans
        if span.end_us - span.start_us >= _FILE_TOOL_LIMIT_US and span.kind == "tool"
    ]
    too_slow = {span.id for span in slow if _is_too_slow(span) and not trace.children(span)}
    others_ended: defaultdict[str | None, list[int]] = defaultdict(list)
    for span in sorted(slow, key=lambda span: span.end_us):
        if span.id not in too_slow:
            others_ended[span.parent].append(span.end_us)

    def was_queued(span: Span) -> bool:
        ends = others_ended[span.parent]
        return bisect(ends, span.end_us - _FILE_TOOL_LIMIT_US) < bisect(ends, span.end_us + SECOND)

    return {span.id for span in slow if span.id in too_slow and not was_queued(span)}


def _is_too_slow(call: Span) -> bool:
    if call.origin != "import" or call.data.get("background"):
        return False
    if call.name != "Bash":
        return call.name.lower() in _FILE_TOOLS
    script, timeout_ms = commands(script_of(call)), arguments(call).get("timeout")
    is_quick = script and all(re.match(_QUICK_COMMAND, " ".join(c.words[:4])) for c in script)
    limit_us = _QUICK_COMMAND_LIMIT_US if is_quick else _ANY_COMMAND_LIMIT_US
    asked_us = timeout_ms * 1000 if type(timeout_ms) is int else 0
    return call.end_us - call.start_us > max(limit_us, 2 * asked_us)
