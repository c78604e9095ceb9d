"""Knowing a retry: the same request again, soon after it failed or was redirected."""

import re
from collections.abc import Mapping
from time import perf_counter_ns
from urllib.parse import SplitResult

from afterlog.formats.model_apis.request import ModelRequest
from afterlog.integrations.call import ModelCall

_LONGEST_BACK_OFF_NS = 300 * 10**9
_MOST_REMEMBERED = 1000
_AWS_ATTEMPT = re.compile(r"attempt=(\d{1,4})(?:; max=(\d{1,4}))?")


class FailedCalls:
    """The calls that a client may send again. A `caller` is the span that a call is under."""

    def __init__(self) -> None:
        self._calls: dict[object, list[ModelCall]] = {}

    def add(self, caller: object, request: ModelRequest, call: ModelCall, url: SplitResult) -> None:
        """Remember a call, whose request would next go to `url`."""
        if len(self._calls) >= _MOST_REMEMBERED:
            self._calls.pop(next(iter(self._calls)), None)
        self._calls.setdefault(_key(caller, request, url), []).append(call)

    def take(self, caller: object, request: ModelRequest) -> ModelCall | None:
        """Return the call that a request tries again, if there is one, and forget it."""
        if not self._calls:
            return None
        attempt, limit = stated_attempt(request.headers)
        calls = self._calls.get(key := _key(caller, request, request.url), [])
        since_ns = perf_counter_ns() - _LONGEST_BACK_OFF_NS
        for call in reversed(calls):
            is_next = attempt == call.attempts + 1 if attempt else call.is_worth_retrying
            if (is_next or call.was_redirected) and call.ended_ns > since_ns:
                calls.remove(call)
                if not calls:
                    self._calls.pop(key, None)
                call.limit = limit or call.limit
                return call
        return None


def _key(caller: object, request: ModelRequest, url: SplitResult) -> object:
    return caller, url.hostname, url.path, hash(request.content)


def stated_attempt(headers: Mapping[str, str]) -> tuple[int | None, int | None]:
    """Return which attempt a request says that it is, and of how many."""
    if match := _AWS_ATTEMPT.search(headers.get("amz-sdk-request", "")):
        return int(match[1]), int(match[2]) if match[2] else None
    retries = headers.get("x-stainless-retry-count", "")
    # Claude Code retries by itself, so its client library takes each attempt for the first.
    if retries.isdecimal() and not headers.get("user-agent", "").startswith("claude-cli"):
        return int(retries) + 1, None
    return None, None
