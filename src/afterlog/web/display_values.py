"""Recorded values, in the shapes that the viewer draws."""

import binascii
import codecs
import re
from typing import Any

from afterlog.analysis.media import OTHER_BYTES, decode_image, media_type
from afterlog.model.values import is_ref, text_of

DisplayValue = str | dict[str, Any]
"""A value to draw: text, or an object with one of `literal`, `fields`, `items` and `base64`.

Numbers are spelled out and fields are pairs, because JavaScript would round a large number and
sort the keys that look like one.
"""

_MAX_DOWNLOAD_BYTES = 8_000_000
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\ufffd]")
_MAX_SHARE_NOT_TEXT = 0.1
_SAMPLE_LENGTH = 4096
_IMAGE_WRAPPER_KEYS = {"data", "source", "url", "image_url", "content", "inline_data", "inlineData"}
_IMAGE_METADATA_KEYS = {"type", "media_type", "mime_type", "mimeType", "modality"}


def display_value(value: Any) -> DisplayValue:
    """Return a recorded value in the form that the viewer draws."""
    if isinstance(value, bytes):
        return _binary(value)
    if isinstance(value, str):
        return _binary(image) if (image := decode_image(value)) else value
    if is_ref(value):
        return f"{text_of(value)} [the rest is missing from the store]"
    if type(value) is dict and value:
        fields = [(key, display_value(item)) for key, item in value.items()]
        return _wrapped_image(fields) or {"fields": fields}
    if type(value) is list and value:
        return {"items": [display_value(item) for item in value]}
    return {"literal": text_of(value)}


def _binary(value: bytes) -> dict[str, Any]:
    """Describe some bytes. An image is known by its first bytes, never by a name or a type."""
    image = None if (kind := media_type(value)) == OTHER_BYTES else kind
    include_bytes = image or len(value) <= _MAX_DOWNLOAD_BYTES
    return {
        "base64": binascii.b2a_base64(value, newline=False).decode() if include_bytes else None,
        "image": image,
        "size": len(value),
        "text": None if image else _as_text(value),
    }


def _as_text(value: bytes) -> str | None:
    """Decode bytes that are text, or nearly all text. Return None for any others."""
    is_utf16 = value.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = value.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    start = text[:_SAMPLE_LENGTH]
    is_text = (
        "\0" not in start and len(_NOT_TEXT.findall(start)) <= len(start) * _MAX_SHARE_NOT_TEXT
    )
    return text if is_text else None


def _wrapped_image(fields: list[tuple[str, DisplayValue]]) -> DisplayValue | None:
    """Return the image inside a vendor's wrapper object, if that holds nothing else."""
    match [(key, item) for key, item in fields if key not in _IMAGE_METADATA_KEYS]:
        case [(key, {"image": str()} as image)] if key in _IMAGE_WRAPPER_KEYS:
            return image
    return None
