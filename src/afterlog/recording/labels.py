"""Adding labels and scores to runs, from the program that is being recorded."""

from collections.abc import Mapping
from contextlib import suppress

from afterlog.model.errors import UsageError
from afterlog.model.ids import is_run_id
from afterlog.model.labels import LABELS, SCORE, check_name, score_fields, to_labels
from afterlog.recording.context import CURRENT_LABELS
from afterlog.recording.sink import warn
from afterlog.recording.span import Span
from afterlog.storage.json_values import to_text
from afterlog.storage.signals import reraise_from_signal_handler


class Labels:
    """What `labels()` returns. Each run that starts in its `with` block gets the labels."""

    def __init__(self, current: Span, given: Mapping[str, object]) -> None:
        self._labels = _valid_labels(given)
        if self._labels and current.run:
            current.event("labels", **{LABELS: self._labels})

    def __enter__(self) -> None:
        self._token = CURRENT_LABELS.set({**(CURRENT_LABELS.get() or {}), **self._labels})

    def __exit__(self, *error: object) -> None:
        with suppress(ValueError, RuntimeError):  # a generator may be finished in another context
            CURRENT_LABELS.reset(self._token)


def write_score(current: Span, run: object, name: str, value: float, comment: str | None) -> None:
    """Write a score for a run, to the store of the current span. If it is not valid, warn."""
    if current.sink is None:
        return
    try:
        given = current if run is None else run
        run_id = to_text(getattr(given, "run", None) or getattr(given, "id", given))
        if not is_run_id(run_id):
            raise UsageError(
                f"{run_id[:40]!r} is not a run's whole id, as in `span.run`. "
                "`afterlog.Store().score` also takes a prefix or a name."
            )
        fields = score_fields(name, value, comment)
    except Exception as error:
        reraise_from_signal_handler(error)
        warn("a score was not stored", to_text(error), always=True)
    else:
        Span(current.sink, run_id, source=current.source).event(SCORE, **fields)


def _valid_labels(given: Mapping[str, object]) -> dict[str, str]:
    """Return labels as they are stored. Warn of a key that no filter could name, and skip it."""
    labels: dict[str, object] = {}
    for key, value in given.items():
        try:
            check_name(key, "A label's key")
        except UsageError as error:
            warn("a label was not stored", str(error))
        else:
            labels[key] = value if value is None or type(value) is bool else to_text(value)
    return to_labels(labels)
