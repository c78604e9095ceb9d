"""A response to a model request that afterlog gives itself, as a replay does."""

from collections.abc import Mapping
from typing import NamedTuple

REPLAY_HEADER = "afterlog-replay-of"
"""Marks a response that a replay gave. It holds the recorded call's span, or else its run."""


class Answer(NamedTuple):
    """An HTTP response that is given in place of the server's.

    Attributes:
        failure: An error of the connection, as `Type: message`. A transport that has an exception
            of that name raises it, in place of the response.
    """

    status: int
    headers: Mapping[str, str]
    body: bytes
    failure: str | None = None
