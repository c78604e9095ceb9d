"""JSON files that are either JSON Lines or a single document."""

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
    """Yield a list of values for each new line, or one for the whole document.

    A top-level array gives its items. Any other value gives a list of one.
    """
    for value in source.rows(object) if is_json_lines(source) else [_read_document(source)]:
        yield value if type(value) is list else [value]


def is_json_lines(source: Source) -> bool:
    """Return whether the file has one JSON object on each line."""
    # Try two lines, since a log that was cut from a longer one starts with a partial line.
    from_start = Source(source.path)
    for line in islice(from_start.lines(), 2):
        if line.startswith(b"["):
            break
        try:
            decode(line, _AnyObject, from_start.max_values())
        except ValueError:
            continue
        return True
    return False


def _read_document(source: Source) -> Any:
    content = source.content()
    try:
        return decode(content, object, source.max_values())
    except TooLargeError:
        raise
    except ValueError as error:
        raise FormatError(f"it is not valid JSON: {error}") from None
