"""Detects images in bytes and in base64 text."""

import binascii
import hashlib
import re
from typing import Any

_TYPES_BY_SIGNATURE = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_DATA_URL_PREFIX = r"data:image/\w+;base64,"
_BASE64_SIGNATURE = "iVBORw0K|/9j/|R0lGOD|UklGR"  # PNG, JPEG, GIF and WebP
_IMAGE_AS_TEXT = re.compile(
    f"(?:{_DATA_URL_PREFIX})?((?:{_BASE64_SIGNATURE})[A-Za-z0-9+/]{{16,}}={{0,2}})"
)
OTHER_BYTES = "application/octet-stream"
BYTES_TYPES = (*dict.fromkeys(_TYPES_BY_SIGNATURE.values()), "image/webp", OTHER_BYTES)


def media_type(content: bytes) -> str:
    """Return the media type, judged by the content and never by a file name.

    Only formats that cannot hold a script count as images. All else is `OTHER_BYTES`.
    """
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    return next(
        (kind for signature, kind in _TYPES_BY_SIGNATURE.items() if content.startswith(signature)),
        OTHER_BYTES,
    )


def decode_image(text: str) -> bytes | None:
    """Decode text that is an image in base64 or a data URL. Return None for any other text."""
    match = _IMAGE_AS_TEXT.fullmatch(text)
    if not match or len(match[1]) % 4:
        return None
    content = binascii.a2b_base64(match[1])
    return None if media_type(content) == OTHER_BYTES else content


def hash_binary(value: Any) -> Any:
    """Return the value with any bytes or base64 image in it replaced by its size and hash."""
    if isinstance(value, dict):
        return {key: hash_binary(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hash_binary(item) for item in value]
    content = decode_image(value) if isinstance(value, str) else value
    if not isinstance(content, bytes):
        return value
    return f"[{len(content):,} bytes, sha256 {hashlib.sha256(content).hexdigest()}]"
