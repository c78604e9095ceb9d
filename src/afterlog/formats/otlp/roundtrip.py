"""The extra attribute that lets import restore an exported span or event exactly.

It holds, as JSON, whatever the standard attributes cannot express.
"""

import binascii
from typing import Any, Final

import msgspec

from afterlog.model.records import Artifact, Finding, Process, Status, Usage
from afterlog.model.values import REF, Binary

ATTRIBUTE: Final = "afterlog.exact"
SCOPE: Final = "afterlog.scope"
LIBRARY: Final = "afterlog"
_MAX_DEPTH = 70


class Original(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The original fields of a span or event. The field names are part of the export format.

    To rebuild `data` from the attributes, drop the keys in `added`, parse those in `json`, and add
    `data`. `parent` is set where the exported parent is a synthetic root; it is empty for no
    parent.
    """

    id: str | None = None
    kind: str | None = None
    name: str | None = None
    parent: str | None = None
    stand_in: bool = False
    status: Status | None = None
    untimed: bool = False
    error: str | None = None
    summary: str | None = None
    source: str | None = None
    call: str | None = None
    writer: Process | None = None
    usage: Usage | None = None
    findings: list[Finding] | None = None
    artifacts: list[Artifact] = []
    added: list[str] = []
    json: list[str] = []
    data: dict[str, Any] = {}

    def note_differences(self, wanted: dict[str, Any], received: dict[str, Any]) -> None:
        """Record what `restore` needs to turn the fields that import receives into those wanted."""
        self.added = [key for key in received if key not in wanted]
        for key, value in wanted.items():
            if key not in received or received[key] != value:
                if received.get(key) == to_json(value):
                    self.json.append(key)
                else:
                    self.data[key] = value

    def restore(self, received: dict[str, Any]) -> dict[str, Any]:
        """Return the original `data`, given the fields that import received."""
        added = set(self.added)
        data = {key: value for key, value in received.items() if key not in added}
        for key in self.json:
            try:
                data[key] = _untag_bytes(msgspec.json.decode(data[key]), 0)
            except (KeyError, TypeError, ValueError, RecursionError):
                continue  # a collector on the way may have cut or removed the attribute
        return data | self.data


def pop_from(attributes: dict[str, Any]) -> Original | None:
    """Remove and decode the attribute. Return None, and leave it, if it is missing or damaged."""
    if ATTRIBUTE not in attributes:
        return None
    try:
        original = msgspec.json.decode(attributes[ATTRIBUTE], type=Original)
        original.data = _untag_bytes(original.data, 0)
        original.artifacts = [
            Artifact(artifact.name, artifact.format, _untag_bytes(artifact.value, 0))
            for artifact in original.artifacts
        ]
    except (TypeError, ValueError, RecursionError):
        return None
    del attributes[ATTRIBUTE]
    return original


def to_json(value: Any) -> str:
    """Encode a value as JSON in which bytes can be told from base64 text."""
    return msgspec.json.encode(
        _tag_bytes(msgspec.to_builtins(value, builtin_types=[bytes]))
    ).decode()


def _tag_bytes(value: Any) -> Any:
    if type(value) is dict:
        return {key: _tag_bytes(item) for key, item in value.items()}
    if type(value) is list:
        return [_tag_bytes(item) for item in value]
    return {REF: "bytes", "value": value} if type(value) is bytes else value


def _untag_bytes(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if type(value) is list:
        return [_untag_bytes(item, depth + 1) for item in value]
    if type(value) is not dict:
        return value
    if value.keys() == {REF, "value"} and value[REF] == "bytes":
        return Binary(binascii.a2b_base64(value["value"]))
    return {key: _untag_bytes(item, depth + 1) for key, item in value.items()}
