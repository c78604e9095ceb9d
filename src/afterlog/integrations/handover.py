"""Leaving a model call to the proxy of `afterlog run --capture`, so that it is recorded once.

The proxy knows the real server, and may be replaying. The program knows the call's parent span, and
names it in a header that goes no further than the proxy.
"""

import os

from afterlog.recording.span import Span

PROXY_VARIABLE = "AFTERLOG_PROXY"
"""Holds the run that the proxy records into, a space, and the proxy's origin."""

PARENT_HEADER = "afterlog-parent"


def handover_headers(url: str, parent: Span) -> dict[str, str]:
    """Return the headers to add to a request that the proxy will record in this span's run."""
    run, _, origin = os.environ.get(PROXY_VARIABLE, "").partition(" ")
    is_left = origin and run == parent.run and url.startswith(f"{origin}/")
    return {PARENT_HEADER: parent.id} if is_left else {}
