"""Leaving a model call to the proxy of `afterlog run --capture`, so that it is recorded once.

The proxy knows the real server, and may be replaying. The program knows the call's parent span, and
names it in a header that goes no further than the proxy.
"""

import os
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from afterlog.formats.model_apis.answer import Answer
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.recording.span import Span

PROXY_VARIABLE = "AFTERLOG_PROXY"
"""Holds the run that the proxy records into, a space, and the proxy's origin."""

REPLAY_VARIABLE = "AFTERLOG_REPLAY"
"""Under `afterlog replay`, a URL on the proxy for the model calls that were not redirected."""

RELAYED = "http://relayed.invalid"
"""Where the proxy takes those calls to be going. None is ever forwarded."""

PARENT_HEADER = "afterlog-parent"
_RETRY_HEADERS = ("x-stainless-retry-count", "amz-sdk-request")


def handover_headers(url: str, parent: Span) -> dict[str, str]:
    """Return the headers to add to a request that the proxy will record in this span's run."""
    run, _, origin = os.environ.get(PROXY_VARIABLE, "").partition(" ")
    is_left = origin and run == parent.run and url.startswith(f"{origin}/")
    return {PARENT_HEADER: parent.id} if is_left else {}


def ask_replay(request: ModelRequest, parent: Span) -> Answer | None:
    """Return the answer of `afterlog replay` to a call that would otherwise go past its proxy.

    So a program that has its server's address in its code is replayed too. Returns None if there
    is no replay, or if the request is on its way to the proxy.
    """
    route, url = os.environ.get(REPLAY_VARIABLE), request.url
    if not route or route.startswith(f"{url.scheme}://{url.netloc}/"):
        return None
    target, address = urlsplit(route), f"{route}{request.target()}"
    kept = {name: request.headers[name] for name in _RETRY_HEADERS if name in request.headers}
    try:
        with closing(HTTPConnection(target.netloc)) as connection:
            headers = kept | handover_headers(address, parent)
            connection.request("POST", target.path + request.target(), request.content, headers)
            response = connection.getresponse()
            return Answer(response.status, dict(response.headers), response.read())
    except (OSError, HTTPException):  # an exception would let the call go live
        return Answer(400, {}, b'{"error": {"message": "afterlog: the replay has ended"}}')
