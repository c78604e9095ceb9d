"""Takes out of a value the ids and times that differ by chance, so that the rest can be compared.

The patterns are narrow on purpose. A change that is hidden is worse than one that is shown with
its words, so plain numbers, dates, round times and content hashes always count.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from afterlog.model.values import citation, is_ref

ID = "<id>"
TIME = "<time>"
_MAX_DEPTH = 100

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_API_PREFIX = "call|toolu|srvtoolu|tooluse|msg|resp|req|fc|rs|fp|chatcmpl|thread|pyd_ai"
_API_ID = (
    rf"(?:{_API_PREFIX})[_-](?:[A-Za-z0-9]{{22,}}|(?=[A-Za-z]*\d\d*[A-Za-z])[A-Za-z0-9]{{8,}})"
)
_HAS_LETTER = r"(?=\d*[a-f])"
_LONG_HEX = rf"{_HAS_LETTER}[0-9a-f]{{16,32}}"
_ULID = r"0[0-9A-HJKMNP-TV-Z]{25}"
# After a word such as "id", a shorter token is enough: hex, or letters with digits among them.
_ID_LABEL = r"""(?:id|Id|ID|job|task|request|session)\\?["']?[:= ] ?\\?["']?"""
_AGENTS_NUMBER = r"(?<=Chunk ID: )\d{6}|(?<=PGID: )\d{1,9}"  # Codex's, and Gemini CLI's
_SHORT_HEX = rf"{_HAS_LETTER}[0-9a-f]{{6,15}}|{_AGENTS_NUMBER}"
_MIXED = r"(?=(?:[A-Za-z]{0,20}\d{1,9}[A-Za-z]){2})[A-Za-z0-9]{6,32}"
_IDS = re.compile(
    rf"(?<![A-Za-z0-9])(?:{_UUID}|{_API_ID}|{_LONG_HEX}|{_ULID})(?![A-Za-z0-9])"
    rf"|(?P<label>{_ID_LABEL})(?:[A-Za-z]{{1,8}}[_-])?(?P<short>{_SHORT_HEX}|{_MIXED})(?![\w-])"
)
_POSSIBLE_ID = re.compile(rf"{_UUID}|[A-Za-z0-9]{{6,}}")

_TEMP_NAME = r"/tmp(?:[a-z0-9_]{8}|\.[A-Za-z0-9]{10})\b|/pytest-\d+\b"
_OBJECT_ADDRESS = r" at 0x[0-9a-fA-F]{6,}"
_RANDOM_PORT = r"(?:localhost|127\.0\.0\.1):[3-6]\d{4}\b"
_PLACES = re.compile(f"{_TEMP_NAME}|{_OBJECT_ADDRESS}|{_RANDOM_PORT}")
_CHANCE_VALUE = re.compile(f"{_PLACES.pattern}|{_POSSIBLE_ID.pattern}")
_PLACE_NAMES = {"/": "/<temp>", " ": " at <address>", "l": "<server>", "1": "<server>"}

# Someone chose 10:30:00, whereas 10:30:07 was read from a clock.
_CLOCK = r"\d\d:(?!\d[05]:00(?![.,]\d*[1-9]))\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_TIMESTAMP = re.compile(rf"\b\d{{4}}[-/]\d\d[-/]\d\d[T ]{_CLOCK}|\b1\d{{9}}\.\d+")
_TIME_OF_DAY = re.compile(rf"(?<![\d:]){_CLOCK}(?![\d:])")
_ELAPSED_LABEL = r"\b(?i:in|took|after|time|elapsed|duration|latency|real|user|sys)[:=]?\s{0,9}"
_MEASURED_TIME = r"\d+(?:(?:\.\d+)? ?[mµn]?s|\.\d+ ?sec(?:onds)?)"
_ELAPSED = re.compile(rf"(?P<label>{_ELAPSED_LABEL}|[(\[\t]|\) )(?:\d+m ?)?{_MEASURED_TIME}\b")

_CALL_ID_KEYS = frozenset(
    {"tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id"}
    | {"response_id", "previous_response_id"}
)
_PROVIDER_KEYS = frozenset(
    {"usage_metadata", "token_usage", "system_fingerprint", "encrypted_content", "redactedContent"}
    | {"thoughtSignature", "thought_signature"}
)
_MESSAGE_PARTS = ("message", "reasoning", "tool_use", "tool_call", "tool_call_response")
_MESSAGE_TYPES = (*_MESSAGE_PARTS, "function_call", "ai", "human", "system", "tool")
_GEMINI_CALL_SHAPES = ({"id", "name", "args"}, {"id", "name", "response"})
_TRACKING_KEY = re.compile(r"(?:request|trace|span|correlation)_?[iI][dD]")
_API_PREFIXED = re.compile(rf"(?:{_API_PREFIX})[_-][A-Za-z0-9]{{6,}}")
_NOW_KEY = re.compile(r"ts|now|created|timestamp|(?:created|updated|fetched|checked)_?[aA]t")
_EPOCH_KEY = re.compile(r"t|at|time|\w+(?:_at|At|_time)")
_ELAPSED_KEY = re.compile(
    r"(?:elapsed|latency|took)\w*|(?:total_)?duration_?(?:ms|Ms|ns|s|seconds)"
)
_EPOCH_2001 = 1e9


def without_chance(value: Any) -> Any:
    """Return a message, a result or any other JSON value, less what differs by chance.

    Random ids become `<id>`, and clock readings and elapsed times `<time>`. A model API's own
    bookkeeping is left out, and JSON that is held in a string is decoded. The value is not changed.
    """
    return _clean(value, 0)


def text_without_chance(text: str) -> str:
    """Return a text with `<id>` for each random id, and `<time>` for each reading of a clock."""
    text = _without_places_and_timestamps(_IDS.sub(rf"\g<label>{ID}", text))
    return _ELAPSED.sub(rf"\g<label>{TIME}", _TIME_OF_DAY.sub(TIME, text))


def id_names(calls: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Name each random id that a tool handed out by its place in that result, such as `<id 2>`.

    Args:
        calls: The text of each call's arguments and of its result, in order of time.

    Returns:
        The names by id. An id that was in an argument before it was in a result has none.
    """
    names: dict[str, str] = {}
    known: set[str] = set()
    for arguments, result in calls:
        known.update(_POSSIBLE_ID.findall(arguments))
        ids = dict.fromkeys(_random_ids(result))
        names |= {new: f"<id {place}>" for place, new in enumerate(ids, 1) if new not in known}
        known.update(ids)
    return names


def argument_without_chance(text: str, names: Mapping[str, str]) -> str:
    """Return a tool's argument with each id that is in `names` replaced by its name.

    Any other id stays, since it says what the tool is to act on. So does a length of time.
    """
    if names:
        text = _POSSIBLE_ID.sub(lambda token: names.get(token[0], token[0]), text)
    return _without_places_and_timestamps(text)


def chance_values(text: str) -> list[str]:
    """Return the random ids in a text, and then its temporary folders and ports, each once."""
    return list(dict.fromkeys([*_random_ids(text), *_PLACES.findall(text)]))


def with_chance_values(text: str, new: Mapping[str, str]) -> str:
    """Return a text with those of `chance_values` that are keys of `new` replaced."""
    return _CHANCE_VALUE.sub(lambda old: new.get(old[0], old[0]), text) if new else text


def _random_ids(text: str) -> list[str]:
    found = (match["short"] or match[0] for match in _IDS.finditer(text))
    return [token for each in found for token in _POSSIBLE_ID.findall(each)[-1:]]


def _without_places_and_timestamps(text: str) -> str:
    return _TIMESTAMP.sub(TIME, _PLACES.sub(lambda place: _PLACE_NAMES[place[0][0]], text))


def _clean(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        return value
    if type(value) is str:
        decoded = _decode_json(value)
        return text_without_chance(value) if decoded is value else _clean(decoded, depth + 1)
    if type(value) is list:
        return [_clean(item, depth + 1) for item in value]
    if type(value) is not dict or is_ref(value):
        return value
    return {
        key: _clean_field(key, item, depth + 1)
        for key, item in value.items()
        if not _is_bookkeeping(key, value)
    }


def _is_bookkeeping(key: str, fields: dict[str, Any]) -> bool:
    """Return whether a field is one by which a model API or a framework tracks a message."""
    if key == "id":
        is_message = "role" in fields and ("content" in fields or "parts" in fields)
        is_call = "function" in fields or fields.keys() in _GEMINI_CALL_SHAPES
        return is_message or is_call or fields.get("type") in _MESSAGE_TYPES
    if key == "signature":
        return fields.get("type") == "thinking" or fields.keys() == {"text", "signature"}
    if key == "data":
        return fields.get("type") == "redacted_thinking"
    if key in ("span", "content") and fields.get("role") == "tool" and "span" in fields:
        return key == "span" or fields[key] == citation(fields["span"])
    return key in _CALL_ID_KEYS or key in _PROVIDER_KEYS


def _clean_field(key: str, value: Any, depth: int) -> Any:
    if type(value) is str:
        if _NOW_KEY.fullmatch(key) and ":" in value:
            return TIME
        if key.endswith(("id", "Id", "ID")) and _is_random_id(key, value):
            return ID
    elif type(value) in (int, float):
        if _is_unix_time(key, value) or _ELAPSED_KEY.fullmatch(key):
            return TIME
        return ID if key == "pid" else value
    return _clean(value, depth)


def _is_unix_time(key: str, value: float) -> bool:
    if value < _EPOCH_2001:
        return False
    is_finer_than_money = value < 2 * _EPOCH_2001 and round(value, 2) != value
    return is_finer_than_money or bool(_NOW_KEY.fullmatch(key) or _EPOCH_KEY.fullmatch(key))


def _is_random_id(key: str, value: str) -> bool:
    is_tracking = len(value) >= 8 and _TRACKING_KEY.fullmatch(key)
    return bool(is_tracking or _API_PREFIXED.fullmatch(value) or _IDS.fullmatch(f"id={value}"))


def _decode_json(text: str) -> Any:
    """Return the object or array that a text holds as JSON, or else the text itself."""
    if not text.startswith(("{", "[")):
        return text
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
