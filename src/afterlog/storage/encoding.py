"""Encoding a record as one line: masked, and with its large values moved to the content file."""

import re
from collections.abc import Callable
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from afterlog.model.billing import TERM_FIELDS
from afterlog.model.catalog import CATALOG
from afterlog.model.ids import hash_text
from afterlog.model.labels import ID_FIELDS, LABELS
from afterlog.model.lists import SharedList
from afterlog.model.records import SPAN_TYPES, Artifact, Finding, Kind, Record
from afterlog.model.values import NOT_STORED, is_ref
from afterlog.storage.content import MORE_FIELDS, ContentWriter
from afterlog.storage.masking.masker import Masker

MAX_LINE = 16 * 1024
_TEXT_LIMITS = {
    **dict.fromkeys(("type", "kind", "call"), 200),
    **dict.fromkeys(("name", "summary", "source", "scope"), 500),
    "error": 1000,
}
_ID_LENGTHS = {"run": 32, "span": 16, "parent": 16, "id": 16, "project": 8, "call": 32}
_BUILT_IN_NAMES = SPAN_TYPES | {*get_args(Kind), *CATALOG}
_LONGEST_LABEL = 200
_LABELS = frozenset(
    {"model", "provider", "agent", "stage", "host", "session_run", "run_name", "signal", "git"}
    | {
        "session_call",
        "server",
        "server.address",
        "default_model",
        "stop_reason",
        "finish_reason",
        "error_kind",
        "continues",
        "replay_of",
    }
    | TERM_FIELDS
    | ID_FIELDS
)
_FIGURES = ("stated_usage", "rate_limits")
"""Fields that hold several numbers, by name."""
_ERROR_LABEL = re.compile(r"[\w.]+(?:Error|Exception|Interrupt|Exit)\b|(?i:exit code) \d+")
_HEX = re.compile(r"[0-9a-f]{8,32}").fullmatch
_STRUCTURAL_FIELDS = ("type", "kind")
_encode = msgspec.json.encode


def encode_record(record: Record, masker: Masker | None, content: ContentWriter) -> bytes:
    """Return a record's line, and give its large values to `content`. The record is not changed.

    Without a `masker`, the caller must know that the record holds no secret.
    """
    record = _without_secrets(record, masker) if masker else replace(record)
    data = dict(record.data or {})
    for field, limit in _TEXT_LIMITS.items():
        if (text := getattr(record, field)) and len(text) > limit:
            data[f"full_{field}"] = text
            setattr(record, field, text[: limit - 1] + "…")
    if record.artifacts:
        record.artifacts = [_stored_artifact(artifact, content) for artifact in record.artifacts]
    record.data = content.shrink(data) or None
    line = _encode(record)
    return line if len(line) < MAX_LINE - 1 else _fit_in_line(record, content)


def without_content(record: Record) -> Record:
    """Return the record with only its shape: names, labels, numbers, times and rule ids."""
    entry = CATALOG.get(record.type)
    words = {key for key, kind in entry.fields.items() if kind == "word"} if entry else set()
    data = {
        key: value if _is_shape(value, key in _LABELS or key in words) else NOT_STORED
        for key, value in (record.data or {}).items()
    }
    if record.data and type(labels := record.data.get(LABELS)) is dict:
        data[LABELS] = {key: v if _is_shape(v, True) else NOT_STORED for key, v in labels.items()}
    for key in _FIGURES:
        if record.data and key in record.data and _is_numbers(record.data[key]):
            data[key] = record.data[key]
    label = _ERROR_LABEL.match(record.error or "")
    # A coding agent's session is named after a prompt, at its start or by a later record.
    is_session = record.kind == "agent" and "session" in data
    is_named_by_prompt = record.origin in ("hook", "import") and (is_session or not record.kind)
    return replace(
        record,
        name=record.kind if is_named_by_prompt else record.name,
        error=record.error and (label[0] if label else NOT_STORED),
        summary=None,
        findings=record.findings and [Finding(finding.rule) for finding in record.findings],
        artifacts=record.artifacts
        and [Artifact(artifact.name, "text", NOT_STORED) for artifact in record.artifacts],
        data=data or None,
    )


def _is_shape(value: object, labelled: bool) -> bool:
    """Whether a value is kept with content off. Under a label's name it must be short text."""
    if isinstance(value, str):
        return labelled and len(value) <= _LONGEST_LABEL and "\n" not in value
    return not isinstance(value, bytes | list | dict | SharedList)


def _is_numbers(value: object) -> bool:
    """Whether a value holds nothing but numbers, under short names."""
    if type(value) is dict:
        return all(_is_shape(key, True) and _is_numbers(item) for key, item in value.items())
    return all(map(_is_numbers, value)) if type(value) is list else isinstance(value, int | float)


def _without_secrets(record: Record, masker: Masker) -> Record:
    """Return a masked copy. A secret that one value gives away is masked in all the others."""
    masker = masker.for_run(record.run)
    known = masker.remembered()
    masked = _masked(record, masker.value)
    return masked if masker.remembered() == known else _masked(record, masker.value)


def _masked(record: Record, mask: Callable[[Any], Any]) -> Record:
    """Return a copy of the record with `mask` applied to all its text."""
    record = replace(record, data=mask(record.data))
    for field, length in _ID_LENGTHS.items():
        # A hash still tells one id from another, which a marker would not.
        if (text := getattr(record, field)) and not _HEX(text) and mask(text) != text:
            setattr(record, field, hash_text(text)[:length])
    if writer := record.writer:
        host, boot, machine = map(mask, (writer.host, writer.boot, writer.machine))
        record.writer = replace(writer, host=host, boot=boot, machine=machine)
    for field in _TEXT_LIMITS:
        # A user's broad pattern must not blot out the words that readers go by.
        if (text := getattr(record, field)) and not (
            field in _STRUCTURAL_FIELDS and text in _BUILT_IN_NAMES
        ):
            setattr(record, field, mask(text))
    if record.findings:
        record.findings = [
            Finding(mask(f.rule), f.message and mask(f.message)) for f in record.findings
        ]
    if record.artifacts:
        record.artifacts = [
            Artifact(mask(a.name), a.format, mask(a.value)) for a in record.artifacts
        ]
    return record


def _stored_artifact(artifact: Artifact, content: ContentWriter) -> Artifact:
    """Return an artifact with its size, and with its value moved out of line if it is large."""
    value = artifact.value
    data = value if isinstance(value, bytes) else None
    if data is None:
        data = value.encode() if artifact.format == "text" else _encode(value)
    stored = content.shrink(value)
    if len(data) > 1024 and not is_ref(stored):
        stored = content.move(stored)
    return Artifact(artifact.name[:500], artifact.format, stored, len(data))


def _fit_in_line(record: Record, content: ContentWriter) -> bytes:
    """Fit a line that is still too long: keep the smallest fields, and move the rest out."""
    data = dict(record.data or {})
    for field, limit in _TEXT_LIMITS.items():
        if len(_encode(text := getattr(record, field))) > limit + 16:  # escapes, or wide letters
            data.setdefault(f"full_{field}", content.shrink(text))
            setattr(record, field, text[: limit // 6] + "…")
    if record.findings and len(_encode(record.findings)) > MAX_LINE // 2:
        data["full_findings"] = content.move(msgspec.to_builtins(record.findings))
        record.findings = [Finding(rule) for rule in {f.rule[:200]: 0 for f in record.findings}]
        while len(_encode(record.findings)) > MAX_LINE // 2:
            del record.findings[len(record.findings) * 7 // 8 :]
    for key, value in data.items():
        if type(value) is dict and not is_ref(value) and len(_encode(value)) > MAX_LINE // 4:
            data[key] = content.move(value)
    record.data = None
    room = MAX_LINE - len(_encode(record)) - 2048
    sizes = {key: len(_encode([key, value])) for key, value in data.items()}
    rest: dict[str, Any] = {}
    for key in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[key]
        if room < 0:
            rest[key] = data.pop(key)
    if rest:
        ref = content.move(rest)
        data[MORE_FIELDS + (ref["sha256"][:8] if is_ref(ref) else "")] = ref
    record.data = data
    return _encode(record)
