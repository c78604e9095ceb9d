"""A record, made safe to store: masked, and short enough for one line."""

import re
from collections.abc import Callable
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from afterlog.model.catalog import CATALOG
from afterlog.model.ids import hash_text
from afterlog.model.lists import SharedList
from afterlog.model.records import SPAN_TYPES, Artifact, Finding, Kind, Record
from afterlog.model.values import NOT_STORED, is_ref
from afterlog.storage.content import MORE_FIELDS, ContentWriter
from afterlog.storage.masking.masker import Masker

MAX_LINE = 16 * 1024
_ENVELOPE_TEXT = {
    **dict.fromkeys(("type", "kind", "call"), 200),
    **dict.fromkeys(("name", "summary", "source", "scope"), 500),
    "error": 1000,
}
_IDS = {"run": 32, "span": 16, "parent": 16, "id": 16, "project": 8, "call": 32}
_OUR_WORDS = SPAN_TYPES | {*get_args(Kind), *CATALOG}
_LONGEST_LABEL = 200
_LABELS = frozenset(
    {"model", "provider", "agent", "stage", "host", "session_run", "run_name", "signal", "git"}
    | {"session_call", "speed", "service_tier"}
)
_ERROR_LABEL = re.compile(r"[\w.]+(?:Error|Exception|Interrupt|Exit)\b|(?i:exit code) \d+")
_HEX = re.compile(r"[0-9a-f]{8,32}").fullmatch
_READ_BY = ("type", "kind")
_encode = msgspec.json.encode


def encode_record(record: Record, masker: Masker | None, spill: ContentWriter) -> bytes:
    """The line for a record with large values or, given a masker, secrets. It is not changed."""
    record = _without_secrets(record, masker) if masker else replace(record)
    data = dict(record.data or {})
    for field, limit in _ENVELOPE_TEXT.items():
        if (text := getattr(record, field)) and len(text) > limit:
            data[f"full_{field}"] = text
            setattr(record, field, text[: limit - 1] + "…")
    if record.artifacts:
        record.artifacts = [_artifact(artifact, spill) for artifact in record.artifacts]
    record.data = spill.shrink(data) or None
    line = _encode(record)
    return line if len(line) < MAX_LINE - 1 else _squeeze(record, spill)


def without_content(record: Record) -> Record:
    """The record with only its shape: names, labels, numbers, times and rule ids."""
    entry = CATALOG.get(record.type)
    words = {key for key, kind in entry.fields.items() if kind == "word"} if entry else set()
    data = {
        key: value if _is_shape(value, key in _LABELS or key in words) else NOT_STORED
        for key, value in (record.data or {}).items()
    }
    label = _ERROR_LABEL.match(record.error or "")
    # A coding agent's session is named after a prompt, at its start or by a later record.
    is_session = record.kind == "agent" and "session" in data
    titled = record.origin in ("hook", "import") and (is_session or not record.kind)
    return replace(
        record,
        name=record.kind if titled else record.name,
        error=record.error and (label[0] if label else NOT_STORED),
        summary=None,
        findings=record.findings and [Finding(finding.rule) for finding in record.findings],
        artifacts=record.artifacts
        and [Artifact(artifact.name, "text", NOT_STORED) for artifact in record.artifacts],
        data=data or None,
    )


def _is_shape(value: object, labelled: bool) -> bool:
    """Under a label's name, a program may well put a whole configuration or prompt."""
    if isinstance(value, str):
        return labelled and len(value) <= _LONGEST_LABEL and "\n" not in value
    return not isinstance(value, bytes | list | dict | SharedList)


def _without_secrets(record: Record, masker: Masker) -> Record:
    """Return a masked copy. A secret that one value gives away is masked in all the others."""
    masker = masker.for_run(record.run)
    known = masker.remembered()
    masked = _masked(record, masker.value)
    return masked if masker.remembered() == known else _masked(record, masker.value)


def _masked(record: Record, mask: Callable[[Any], Any]) -> Record:
    record = replace(record, data=mask(record.data))
    for field, length in _IDS.items():
        # A hash still tells one id from another, which a marker would not.
        if (text := getattr(record, field)) and not _HEX(text) and mask(text) != text:
            setattr(record, field, hash_text(text)[:length])
    if writer := record.writer:
        host, boot, machine = map(mask, (writer.host, writer.boot, writer.machine))
        record.writer = replace(writer, host=host, boot=boot, machine=machine)
    for field in _ENVELOPE_TEXT:
        # A user's broad pattern must not blot out the words that readers go by.
        if (text := getattr(record, field)) and not (field in _READ_BY and text in _OUR_WORDS):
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


def _artifact(artifact: Artifact, spill: ContentWriter) -> Artifact:
    value = artifact.value
    whole = value if isinstance(value, bytes) else None
    if whole is None:
        whole = value.encode() if artifact.format == "text" else _encode(value)
    stored = spill.shrink(value)
    if len(whole) > 1024 and not is_ref(stored):
        stored = spill.move(stored)
    return Artifact(artifact.name[:500], artifact.format, stored, len(whole))


def _squeeze(record: Record, spill: ContentWriter) -> bytes:
    """Keep the smallest fields in the line, and move the rest out together."""
    data = dict(record.data or {})
    for field, limit in _ENVELOPE_TEXT.items():
        if len(_encode(text := getattr(record, field))) > limit + 16:  # escapes, or wide letters
            data.setdefault(f"full_{field}", spill.shrink(text))
            setattr(record, field, text[: limit // 6] + "…")
    if record.findings and len(_encode(record.findings)) > MAX_LINE // 2:
        data["full_findings"] = spill.move(msgspec.to_builtins(record.findings))
        record.findings = [Finding(rule) for rule in {f.rule[:200]: 0 for f in record.findings}]
        while len(_encode(record.findings)) > MAX_LINE // 2:
            del record.findings[len(record.findings) * 7 // 8 :]
    for key, value in data.items():
        if type(value) is dict and not is_ref(value) and len(_encode(value)) > MAX_LINE // 4:
            data[key] = spill.move(value)
    record.data = None
    room = MAX_LINE - len(_encode(record)) - 2048
    sizes = {key: len(_encode([key, value])) for key, value in data.items()}
    rest: dict[str, Any] = {}
    for key in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[key]
        if room < 0:
            rest[key] = data.pop(key)
    if rest:
        ref = spill.move(rest)
        data[MORE_FIELDS + (ref["sha256"][:8] if is_ref(ref) else "")] = ref
    record.data = data
    return _encode(record)
