"""JSON files that come either as a value a line or as one document."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec import Struct

from afterlog.formats.base import FormatError
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source
from afterlog.model.limits import TooLargeError


class _AnyObject(Struct):
    pass


def documents(source: Source) -> Iterator[list[Any]]:
    """The values in each new line or, if the file is one document, in that: a list's items."""
    for value in source.rows(object) if has_a_value_a_line(source) else [_whole(source)]:
        yield value if type(value) is list else [value]


def has_a_value_a_line(source: Source) -> bool:
    # Two lines, since a log that was cut from a longer one starts with a piece of a line.
    start = Source(source.path)
    for line in islice(start.lines(), 2):
        if line.startswith(b"["):
            break
        try:
            decode(line, _AnyObject, start.most_values())
        except ValueError:
            continue
        return True
    return False


def _whole(source: Source) -> Any:
    content = source.content()
    try:
        return decode(content, object, source.most_values())
    except TooLargeError:
        raise
    except ValueError as error:
        raise FormatError(f"it is not valid JSON: {error}") from None
