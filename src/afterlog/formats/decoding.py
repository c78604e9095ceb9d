"""Lenient decoding of JSON that other programs wrote."""

from functools import cache
from typing import Any, TypeVar

import msgspec

from afterlog.model.limits import MOST_VALUES, check_values

T = TypeVar("T")


def decode(text: bytes, shape: type[T], max_values: int = MOST_VALUES) -> T:
    """Decode JSON as a type, accepting lone surrogates, NaN, and integers written as `5.0`.

    Raises:
        TooLargeError: It holds more than `max_values` values. This is also a ValueError.
        ValueError: It is not JSON, or does not fit the type.
    """
    check_values(text, max_values)
    try:
        try:
            value: T = _decoder(shape).decode(text)  # type: ignore[arg-type]
        except ValueError:
            import json  # rarely needed, and hooks must start quickly

            value = msgspec.convert(json.loads(text.decode(errors="replace")), shape, strict=False)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    return value


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)
