"""Labels and scores, as records hold them. `run_labels.py` reads them back.

Any record of a run may hold some labels, as `data["run_labels"]`. A score is an event.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, Final

from afterlog.model.errors import UsageError

LABELS: Final = "run_labels"
ATTRIBUTE_PREFIX: Final = "afterlog.label."
"""An OpenTelemetry attribute of a span or a resource is a label if its name starts with this."""

SCORE: Final = "score"
MAX_SCORE: Final = 1e100  # so that no sum of scores overflows
MAX_LENGTH: Final = 200
"""How much of a label's key or value, or of a score's name, is read."""

# For each field that gives an automatic label, that label. The first field that a span has wins.
FIELDS_OF_TOP_SPANS = {
    **{key: key for key in ("branch", "commit", "session", "user")},
    "git": "commit",
    "session_id": "session",
    "user_id": "user",
}
FIELDS_OF_ANY_SPAN = {
    "user.id": "user",
    "enduser.id": "user",
    "langfuse.user.id": "user",
    "ai.telemetry.metadata.userId": "user",
    "traceloop.association.properties.user_id": "user",
    "session.id": "session",
    "gen_ai.conversation.id": "session",
    "langfuse.session.id": "session",
    "ai.telemetry.metadata.sessionId": "session",
    "traceloop.association.properties.session_id": "session",
    "vcs.ref.head.name": "branch",
    "vcs.repository.ref.name": "branch",
    "vcs.ref.head.revision": "commit",
    "vcs.repository.ref.revision": "commit",
}

ID_FIELDS: Final = frozenset({*FIELDS_OF_TOP_SPANS, *FIELDS_OF_ANY_SPAN} - {"user"})
"""The fields that give an automatic label and hold only an id. `user` may hold a prompt."""


def to_labels(given: Mapping[str, object]) -> dict[str, str]:
    """Return labels as they are stored: each value as text, and without those that are None."""
    return {
        key: str(value).lower() if type(value) is bool else str(value)
        for key, value in given.items()
        if value is not None
    }


def attribute_labels(attributes: Mapping[str, object]) -> dict[str, str]:
    """Return the labels among OpenTelemetry attributes."""
    names = [name for name in attributes if name.startswith(ATTRIBUTE_PREFIX)]
    return to_labels({name.removeprefix(ATTRIBUTE_PREFIX): attributes[name] for name in names})


def parse_labels(texts: Iterable[str]) -> dict[str, str]:
    """Parse `KEY=VALUE` texts, passing over empty ones. Raise UsageError if one is malformed."""
    labels = {}
    for text in filter(str.strip, texts):
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise UsageError(f"{text!r} is not a label. Write it as KEY=VALUE, as in user=u1.")
        labels[check_name(key, "A label's key")] = value
    return labels


def split_labels(text: str) -> dict[str, str]:
    """Parse `KEY=VALUE,KEY=VALUE`, and never raise. Only a comma before a key ends a value."""
    if not text:  # most programs have none, and so need no pattern compiled
        return {}
    parts = (part.partition("=") for part in re.split(r",(?=[^,=]*=)", text.strip(", ")))
    return {key.strip(): value.strip() for key, equals, value in parts if equals and key.strip()}


def score_fields(name: str, value: object, comment: str | None = None) -> dict[str, Any]:
    """Return the `data` of a score event. Raise UsageError if the name or value is not valid."""
    name = check_name(str(name).strip(), "A score's name")
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= MAX_SCORE:
        raise UsageError(
            f"A score is a finite number, such as 1 or 0.85, up to 1e100, not {value!r}."
        )
    return {"name": name, "value": number} | ({"comment": comment} if comment else {})


def check_name(name: str, subject: str) -> str:
    """Return a label's key or a score's name. Raise UsageError if no filter could name it."""
    if not 0 < len(name) <= MAX_LENGTH or any(sign in name for sign in "=<>!"):
        raise UsageError(
            f"{subject} has 1 to {MAX_LENGTH} characters, and none of = < > !. "
            f"{name[:MAX_LENGTH]!r} is not one."
        )
    return name
