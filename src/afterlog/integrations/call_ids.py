"""Choosing a model span's `call`: the id by which other reports of it are known for duplicates."""

from afterlog.formats.usage import is_unique_id

_MOST_REMEMBERED = 1000
_spans_by_response: dict[str, str] = {}


class CallIds:
    """Names calls by their replies' ids, as transcripts do, or else by their spans' ids.

    With the first, a mock's or a cassette's reply counts in only one run.
    """

    def __init__(self, by_response_id: bool) -> None:
        self._by_response_id = by_response_id
        self._seen: dict[str, str] = {}

    def choose(self, span_id: str, response_id: object) -> str | None:
        """Return the id for the call that this span records."""
        if not self._by_response_id:
            if type(response_id) is str:
                _remember(_spans_by_response, response_id, span_id)
            return span_id
        if not is_unique_id(response_id) or response_id in self._seen:  # a server may repeat one
            return None
        _remember(self._seen, response_id, span_id)
        return response_id


def call_with_response(response_id: object) -> str | None:
    """Return the id of the latest call that `instrument()` saw get a reply with this id."""
    return _spans_by_response.get(str(response_id))


def _remember(recent: dict[str, str], key: str, value: str) -> None:
    if len(recent) >= _MOST_REMEMBERED:
        recent.pop(next(iter(recent)), None)
    recent[key] = value
