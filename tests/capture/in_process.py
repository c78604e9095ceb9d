"""The proxy in the test's own process, where the test plays the program over real sockets."""

import json
import os
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import afterlog
from afterlog.capture.command import Capture

BODY = {"model": "claude-sonnet-4-5", "max_tokens": 9, "stream": True}
BODY |= {"messages": [{"role": "user", "content": "Say hello"}]}


@contextmanager
def capturing(*argv, intercept=None, **variables):
    """Yield the words and the environment that the command would be started with."""
    argv, environ = list(argv or ["program"]), os.environ | variables
    recorder = afterlog.Recorder()
    with (
        recorder.span(argv[0], kind="command") as span,
        Capture(intercept)(span, argv, environ) as words,
    ):
        yield words, environ


def post(base, path="/v1/messages", body=BODY, headers=(), method="POST"):
    """Send a request, and return the response before its body is read."""
    parts = urlsplit(base)
    connection = HTTPConnection(parts.netloc, timeout=30)
    body = json.dumps(body) if type(body) is dict else body
    connection.request(method, parts.path + path, body, dict(headers))
    return connection.getresponse()


def model_calls(store, run=None):
    return [span for span in store.trace(run, content=True).spans if span.kind == "model"]
