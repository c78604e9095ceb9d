"""How much JSON from outside is decoded at once.

Three bytes of JSON, `{},`, take over 70 in memory, so a limit on bytes alone is not enough.
"""

from afterlog.model.errors import UsageError

MOST_VALUES = 4_000_000
LONGEST_JSON = 256 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024


class TooLargeError(UsageError, ValueError):
    """Some input is past a limit of size. The message names the limit."""


def check_values(json: bytes, limit: int = MOST_VALUES) -> None:
    """Raise TooLargeError if the JSON holds more than `most` values, without decoding it."""
    if len(json) > limit and count_values(json, limit) > limit:
        raise TooLargeError(f"it has over {limit:,} values")


def count_values(json: bytes, enough: int) -> int:
    """Count the items of all lists and objects. Stop soon after there are more than `enough`."""
    count, in_string, open_escape = 0, False, b""
    for start in range(0, len(json), _CHUNK_BYTES):
        chunk = open_escape + json[start : start + _CHUNK_BYTES]
        chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        open_escape = b"\\" if chunk.endswith(b"\\") else b""
        pieces = chunk.split(b'"')
        syntax = b'"'.join(pieces[in_string::2]).translate(None, b" \t\r\n")
        in_string ^= len(pieces) % 2 == 0
        # An item follows a comma, or the opening bracket of a list or object that is not empty.
        count += syntax.count(b",") + syntax.count(b"[") + syntax.count(b"{")
        count -= syntax.count(b"[]") + syntax.count(b"{}")
        if count > enough:
            break
    return count
