"""Storing large values in the content file, and resolving the references that they leave.

A content line is `{"$afterlog": <format>, "sha256": ..., "value": ...}`. A list that starts like an
earlier one has `prefix` (that list's hash) and `keep` (how many of its items), then its new items.
"""

import binascii
import hashlib
import re
from collections.abc import Callable
from typing import Any

import msgspec

from afterlog.model.values import REF, is_ref
from afterlog.storage.json_values import MAX_DEPTH, MAX_VALUE_BYTES

INLINE_TEXT = 1024
INLINE_LIST = 2048
PREVIEW = 160
MORE_FIELDS = f"{REF}:"
"""The start of a key whose value holds the fields that did not fit in their line."""

HEAD = re.compile(
    rb'\{"\$afterlog":"(text|json|bytes)","sha256":"([0-9a-f]{64})","(?:value|prefix)"'
)
_MAX_KNOWN_KEYS = 100_000
_MAX_RESOLVED_BYTES = 4 * MAX_VALUE_BYTES
_encode = msgspec.json.encode


class ContentWriter:
    """Moves one write's large values out. They count as stored only once they are saved.

    `known` maps each key that the content file has to the hash of the line that holds it.
    """

    def __init__(self, known: dict[str, str]) -> None:
        self.size = 0
        self.lines: list[bytes] = []
        self._known = known
        self._added: dict[str, str] = {}

    def save(self, append: Callable[[bytes], object]) -> None:
        """Write the new content lines through `append`, and note them as stored."""
        if self.lines:
            append(b"".join(self.lines))
        if len(self._known) > _MAX_KNOWN_KEYS:
            self._known.clear()
        self._known.update(self._added)

    def shrink(self, value: Any) -> Any:
        """Return the value with a reference in place of each large part."""
        kind = type(value)
        if kind is str:
            return self.move(value) if len(value) > INLINE_TEXT else value
        if kind is dict:
            fields = value.copy()
            for key, item in value.items():
                if type(item) is not str or len(item) > INLINE_TEXT:
                    fields[key] = self.shrink(item)
            return fields
        if kind is list:
            items = list(map(self.shrink, value))
            return self.move(items) if len(_encode(items)) > INLINE_LIST else items
        return self.move(value) if kind is bytes else value

    def move(self, value: Any) -> Any:
        """Store a whole value, and return its reference. Shrink its parts first."""
        kind = type(value)
        form = "text" if kind is str else "bytes" if kind is bytes else "json"
        data = value.encode() if kind is str else value if kind is bytes else _encode(value)
        if len(data) > MAX_VALUE_BYTES:
            return f"[cut: {len(data):,} bytes of {form}, over the limit of 64 MiB]"
        sha = hashlib.sha256(data).hexdigest()
        if self._holder(f"{form}:{sha}") != sha:
            body = self._list_body(value, sha) if kind is list else {"value": value}
            self.lines.append(_encode({REF: form, "sha256": sha, **body}) + b"\n")
            self.size += len(self.lines[-1])
            self._added[f"{form}:{sha}"] = sha
        ref = {REF: form, "sha256": sha, "size": len(data)}
        if kind is not bytes:
            ref["preview"] = data[: PREVIEW * 4].decode(errors="ignore")[:PREVIEW]
        return ref

    def _holder(self, key: str) -> str | None:
        """Return the hash of the content line that holds a key, if there is one."""
        return self._added.get(key) or self._known.get(key)

    def _list_body(self, items: list[Any], sha: str) -> dict[str, Any]:
        """Return a list's content line, less the longest prefix that is already stored."""
        if len(items) > _MAX_KNOWN_KEYS // 10:
            return {"value": items}
        running = hashlib.sha256()
        starts = []
        for item in items:
            running.update(_encode(item) + b",")
            starts.append(running.hexdigest())
        for keep in range(len(items), 0, -1):
            if prefix := self._holder(starts[keep - 1]):
                return {"prefix": prefix, "keep": keep, "value": items[keep:]}
            self._added[starts[keep - 1]] = sha
        return {"value": items}


class ContentLine(msgspec.Struct):
    value: Any
    prefix: str | None = None
    keep: int = 0


class Resolver:
    """Puts content back in place of references. `fetch` gives a line by `<format>:<sha256>`.

    A reference whose content is missing stays as it is, with its preview. So do those past a limit
    of size: a few lines that each cite the next one twice would otherwise fill any memory.
    """

    def __init__(self, fetch: Callable[[str], bytes | None]) -> None:
        self._fetch = fetch
        self._lists: dict[str, list[Any]] = {}
        self._resolving: set[str] = set()
        self._bytes_left = 0

    def resolve(self, value: Any) -> Any:
        """Return the value with its content in place of each reference."""
        if type(value) is list:
            return [self.resolve(item) for item in value]
        if type(value) is not dict:
            return value
        if is_ref(value):
            return self._content(value)
        fields = {}
        for key, item in value.items():
            item = self.resolve(item)
            if key.startswith(MORE_FIELDS) and type(item) is dict and not is_ref(item):
                fields.update(item)
            else:
                escaped = key.startswith("$$") and key.lstrip("$").startswith(REF[1:])
                fields[key[1:] if escaped else key] = item
        return fields

    def _content(self, ref: dict[str, Any]) -> Any:
        form, sha = ref[REF], str(ref["sha256"])
        if not self._resolving:
            self._bytes_left = _MAX_RESOLVED_BYTES
        if sha in self._resolving or self._bytes_left < 0 or len(self._resolving) > MAX_DEPTH:
            return ref
        self._resolving.add(sha)
        try:
            if form == "json":
                value = self._json(sha)
                self._bytes_left -= max(INLINE_LIST, len(_encode(value)))
                return self.resolve(value)
            value = self._line(f"{form}:{sha}").value
            self._bytes_left -= max(INLINE_TEXT, len(value))
            return binascii.a2b_base64(value) if form == "bytes" else value
        except (LookupError, ValueError, TypeError, RecursionError):
            return ref
        finally:
            self._resolving.remove(sha)

    def _json(self, sha: str) -> Any:
        """Return a stored JSON value. A list is rebuilt from the lists that it continues."""
        chain: dict[str, ContentLine] = {}
        at: str | None = sha
        while at and at not in self._lists:
            if at in chain:
                raise LookupError(at)
            chain[at] = self._line(f"json:{at}")
            at = chain[at].prefix
        if not at and len(chain) == 1 and type(chain[sha].value) is not list:
            return chain[sha].value
        items = list(self._lists[at]) if at else []
        for line in reversed(chain.values()):
            items[line.keep :] = line.value
        if len(self._lists) > 16:
            del self._lists[next(iter(self._lists))]
        self._lists[sha] = items
        return items

    def _line(self, key: str) -> ContentLine:
        line = self._fetch(key)
        if line is None:
            raise LookupError(key)
        return msgspec.json.decode(line, type=ContentLine)


def content_in(line: bytes) -> tuple[str, int] | None:
    """Return the key of a content line and its offset, which is past any torn write."""
    start = line.rfind(b'{"$afterlog":"', 0)
    while start >= 0:
        if head := HEAD.match(line, start):
            return f"{head[1].decode()}:{head[2].decode()}", start
        start = line.rfind(b'{"$afterlog":"', 0, start)
    return None
