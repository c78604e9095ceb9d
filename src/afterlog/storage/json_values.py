"""Converting any Python value to JSON values and bytes, within size limits. It never raises."""

from collections import deque
from collections.abc import Iterable, Mapping, Set
from datetime import date, time
from enum import Enum
from itertools import islice
from numbers import Integral, Real
from os import PathLike
from typing import Any

from afterlog.model.lists import SharedList
from afterlog.model.values import Binary
from afterlog.storage.signals import reraise_from_signal_handler

MAX_VALUE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 64
MAX_ITEMS = 2_000_000
_INT_LIMIT = 2**63
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


class _TooLargeError(Exception):
    pass


def to_json_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields with JSON values. A value that cannot be converted gets a marker.

    A `SharedList` stays as it is: the writer converts each of its items once.
    """
    for value in fields.values():
        kind = type(value)
        # Most fields hold only text and small numbers, and need no copy.
        if kind is str:
            if len(value) <= MAX_VALUE_BYTES:
                continue
        elif kind is bool or ((kind is int or kind is float) and -(10**9) < value < 10**9):
            continue
        return {
            key: value if type(value) is SharedList else to_json_value(value)
            for key, value in fields.items()
        }
    return fields


def is_plain(fields: dict[str, Any]) -> bool:
    """Return whether the fields can be stored without `to_json_value`, which copies them.

    That is nearly always true of parsed JSON. A `SharedList` counts as plain, and nothing may
    hold itself.
    """
    size = 0  # items plus characters, so that one comparison covers both limits
    level: Iterable[Any] = fields.values()
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            kind = type(value)
            if kind is str:
                size += len(value)
            elif kind is dict:
                size += len("".join(value))
                below += value.values()
            elif kind is list:
                below += value
            elif kind is int or kind is float:
                if not -_INT_LIMIT < value < _INT_LIMIT:  # also true of NaN
                    return False
            elif not (value is None or kind is bool or kind is SharedList):
                return False
        if not below:
            return size <= MAX_ITEMS
        size, level = size + len(below), below
    return False


def to_json_value(value: object) -> Any:
    """Return a copy of a value that holds only JSON values and `Binary`."""
    if value is None or type(value) is bool or (type(value) is str and len(value) < 2**20):
        return value
    try:
        return _Converter().convert(value, 1)
    except _TooLargeError as limit:
        return f"[cut: a {type(value).__name__} of over {limit}]"


def to_text(value: object) -> str:
    """Return `str(value)`, or a marker if that raises."""
    if type(value) is str:
        return value
    try:
        return str.__str__(str(value.value if isinstance(value, Enum) else value))
    except Exception as error:
        reraise_from_signal_handler(error)
        return f"[unprintable {type(value).__name__}]"


class _Converter:
    """The conversion of one value, which counts its size and notices cycles."""

    def __init__(self) -> None:
        self._ancestors: set[int] = set()
        self._items = 0
        self._bytes = 0

    def convert(self, value: Any, depth: int) -> Any:
        self._items += 1
        if self._items > MAX_ITEMS:
            raise _TooLargeError(f"{MAX_ITEMS:,} items")
        kind = type(value)
        if kind is str or kind is bytes:
            self._bytes += len(value)
            if self._bytes > MAX_VALUE_BYTES:
                raise _TooLargeError("64 MiB")
            return value if kind is str else Binary(value)
        if kind is bool or value is None:
            return value
        if kind is float:
            return value if value - value == 0 else _NOT_FINITE[repr(value)]
        if kind is int and -_INT_LIMIT <= value < 2 * _INT_LIMIT:
            return value
        if depth > MAX_DEPTH:
            return f"[cut: deeper than {MAX_DEPTH} levels]"
        if id(value) in self._ancestors:
            return "[cut: holds itself]"
        self._ancestors.add(id(value))
        try:
            return self._compound(value, depth + 1)
        except _TooLargeError:
            raise
        except Exception as error:
            reraise_from_signal_handler(error)
            return f"[unprintable {kind.__name__}]"
        finally:
            self._ancestors.discard(id(value))

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is not dict and kind is not list:
            value = _simplify(value)
            kind = type(value)
        if kind is dict:  # a copy, since another thread may be changing it
            pairs = value.copy().items()
            return {self._key(key): self.convert(item, depth) for key, item in pairs}
        if kind is list:
            return [self.convert(item, depth) for item in value]
        return self.convert(value, depth)

    def _key(self, key: object) -> str:
        text = to_text(key)
        self._bytes += len(text)
        if self._bytes > MAX_VALUE_BYTES:
            raise _TooLargeError("64 MiB")
        return text


def _simplify(value: Any) -> object:
    """Convert a value one step towards JSON. No iterator is consumed, and nothing is changed."""
    match value:
        case SharedList():
            return value.resolve(value.ref)
        case Enum():
            return value.value
        case str():
            return str.__str__(value)
        case bytes() | bytearray() | memoryview():
            return bytes(value)
        case Integral():
            number = int(value)
            if -_INT_LIMIT <= number < _INT_LIMIT:
                return number
            bits = number.bit_length()
            return f"[{bits}-bit integer: {number}]" if bits < 4096 else f"[{bits}-bit integer]"
        case Real():
            return float(value)
        case Mapping():
            return {key: value[key] for key in _bounded_list(value)}
        case tuple() if hasattr(value, "_asdict"):
            return dict(value._asdict())
        case list() | tuple() | Set() | deque():
            return _bounded_list(value)
        case date() | time():
            return value.isoformat()
        case BaseException():
            return f"{type(value).__name__}: {value}"
    kind = type(value)
    if isinstance(value, PathLike) or kind.__name__ in ("UUID", "Decimal", "timedelta"):
        return str(value)
    if (names := _field_names(kind)) is not None:
        extra = getattr(value, "__pydantic_extra__", None) or {}
        return {name: getattr(value, name) for name in names} | extra
    return repr(value)


def _bounded_list(items: Iterable[Any]) -> list[Any]:
    """Return the items as a list, or raise past the limit: a lazy collection may have no end."""
    taken = list(islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise _TooLargeError(f"{MAX_ITEMS:,} items")
    return taken


def _field_names(kind: Any) -> list[str] | None:
    """Return the fields of a dataclass or its like, less those that are kept out of `repr`."""
    for attribute in ("__dataclass_fields__", "__pydantic_fields__"):
        if (fields := getattr(kind, attribute, None)) is not None:
            return [name for name, field in fields.items() if field.repr]
    if fields := getattr(kind, "__attrs_attrs__", None):
        return [field.name for field in fields if field.repr]
    return list(kind.__struct_fields__) if hasattr(kind, "__struct_fields__") else None
