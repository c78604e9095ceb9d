"""A run's labels and scores, worked out from its records and spans."""

from collections.abc import Iterable, Mapping, Sequence

from afterlog.model.labels import (
    FIELDS_OF_ANY_SPAN,
    FIELDS_OF_TOP_SPANS,
    LABELS,
    MAX_LENGTH,
    MAX_SCORE,
    SCORE,
    attribute_labels,
)
from afterlog.model.records import START, StoredRecord
from afterlog.model.rows import Span
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import NOT_STORED, is_ref, text_of

_RESOURCE = "otel.resource"
_METADATA = "metadata"
_implies_no_label = frozenset({*FIELDS_OF_ANY_SPAN, _RESOURCE, _METADATA}).isdisjoint


def run_labels(records: Iterable[StoredRecord], spans: Sequence[Span]) -> dict[str, str]:
    """Return a run's labels, sorted by key.

    For each key, the latest record that sets it wins, or else the first span that implies it. An
    empty value removes the label. The labels that a process brings when it joins a run, such as a
    worker's AFTERLOG_LABELS, replace none that the run was given.

    Args:
        records: All the run's records.
        spans: Its spans in tree order.
    """
    changes = [
        (not (record.type == START and record.parent), record.ts, key[:MAX_LENGTH], text)
        for record in records
        if record.data and type(given := record.data.get(LABELS)) is dict and not is_ref(given)
        for key, value in given.items()
        if (text := _label_text(value)) is not None
    ]
    labels = _automatic_labels(spans) | {key: text for *_, key, text in sorted(changes)}
    return {key: text for key, text in sorted(labels.items()) if key and text}


def run_scores(records: Iterable[StoredRecord]) -> dict[str, float]:
    """Return the latest value of each score among a run's records, sorted by name."""
    scores = [
        (name[:MAX_LENGTH], record.ts, float(value))
        for record in records
        if record.type == SCORE
        and record.data
        and type(name := record.data.get("name")) is str
        and isinstance(value := record.data.get("value"), int | float)
        and abs(value) <= MAX_SCORE
    ]
    return {name: value for name, _, value in sorted(scores) if name}


def _automatic_labels(spans: Sequence[Span]) -> dict[str, str]:
    labels: dict[str, str] = {}

    def add(fields: Mapping[str, str], data: Mapping[str, object]) -> None:
        for field, key in fields.items():
            if field in data and key not in labels and (text := _id_text(data[field])):
                labels[key] = text

    top_depth = int(spans[0].id == SYNTHETIC_ROOT_ID)
    for span in spans:
        if span.depth <= top_depth and span.kind != "model":
            add(FIELDS_OF_TOP_SPANS, span.data)
        if not _implies_no_label(span.data):
            add(FIELDS_OF_ANY_SPAN, span.data)
            if type(resource := span.data.get(_RESOURCE)) is dict:
                named = attribute_labels(resource)
                add({key: key[:MAX_LENGTH] for key in named}, named)
                add(FIELDS_OF_ANY_SPAN, resource)
            metadata = span.data.get(_METADATA) if span.kind == "model" else None
            if type(metadata) is dict and not is_ref(metadata):  # a model request's own
                add({key: key[:MAX_LENGTH] for key in metadata}, metadata)
    return labels


def _id_text(value: object) -> str | None:
    """Return a field's value as text, if it can be an id."""
    text = str(value) if type(value) in (str, int) else ""
    return text if len(text) <= MAX_LENGTH and "\n" not in text and text != NOT_STORED else None


def _label_text(value: object) -> str | None:
    is_scalar = isinstance(value, str | int | float) or is_ref(value)
    return text_of(value)[:MAX_LENGTH] if is_scalar else None
