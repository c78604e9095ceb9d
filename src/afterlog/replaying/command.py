"""`afterlog replay`: a player behind the proxy, for any program."""

from collections.abc import Iterator
from contextlib import contextmanager

from multidict import CIMultiDict

from afterlog.capture.command import Capture
from afterlog.capture.proxy import Request
from afterlog.formats.model_apis.answer import Answer
from afterlog.recording.span import Span
from afterlog.replaying.keys import stand_in_keys
from afterlog.replaying.player import Player

_NOT_RECORDED = Answer(
    404,
    {"content-type": "application/json", "x-should-retry": "false"},
    b'{"error": {"type": "not_found_error", "message": "afterlog replays only model calls"}}',
)


class Replay:
    """The `interposer` of `wrap` that answers a command's model calls."""

    def __init__(self, player: Player) -> None:
        self._player = player
        self._may_go_live = player.options.live_from is not None

    @contextmanager
    def __call__(self, span: Span, argv: list[str], environ: dict[str, str]) -> Iterator[list[str]]:
        player = self._player
        player.start()
        player.outcome.run = span.run or None
        if not self._may_go_live:
            environ.update(stand_in_keys(player.recording.calls, environ))
        with Capture(self._intercept)(span, argv, environ) as words:
            yield words
        if departure := player.finish().departure:
            span.fail(f"departed at call {departure.call}: {departure.what}")

    def _intercept(self, request: Request) -> Request | Answer:
        if not request.model:
            return request if self._may_go_live and request.content is None else _NOT_RECORDED
        decided = self._player.answer(request.model)
        if isinstance(decided, Answer):
            return decided
        if decided is request.model:
            return request
        url, headers = decided.url.geturl(), CIMultiDict(decided.headers)
        return Request(request.method, url, headers, decided.content, decided)
