"""The API's parameters: their types and limits, and parsing them from a URL.

A type's description completes the error message "... but must be".
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Meta

from afterlog.model.errors import UsageError
from afterlog.operations.declaration import Request

MAX_ROWS = 200
_MAX_NUMBER = 10**9
_ID = "^[0-9A-Za-z_:-]{1,100}$"
_INTEGER = re.compile("[0-9]{1,18}")

RunId = Annotated[str, Meta(pattern=_ID, description="a run's id, or a unique start of one")]
SpanId = Annotated[str, Meta(pattern=_ID, description="a span's id, or a unique start of one")]
PlainName = Annotated[
    str,
    Meta(
        pattern="^[0-9A-Za-z_][0-9A-Za-z_.-]{0,127}$",
        description="letters, digits, '_', '.' and '-'; for other names, use artifacts?name=",
    ),
]
Text = Annotated[str, Meta(min_length=1, max_length=1000, description="1 to 1000 characters")]
Number = Annotated[
    int, Meta(ge=1, le=_MAX_NUMBER, description=f"an integer from 1 to {_MAX_NUMBER}")
]
Flag = Annotated[bool, Meta(description="true or false")]
_When = Annotated[
    str,
    Meta(max_length=64, description="a time, such as 2h, yesterday or a date", examples=["2h"]),
]

# A server holds its whole answer in memory, so it accepts less than the command line does.
_TYPES_BY_NAME: dict[str, Any] = {
    "run": RunId,
    "other": RunId,
    "span": SpanId,
    "since": _When,
    "until": _When,
    "tz": Annotated[
        str,
        Meta(max_length=64, description="a time zone, such as Europe/Oslo", examples=["UTC"]),
    ],
    "query": Annotated[
        str, Meta(min_length=1, max_length=10_000, description="1 to 10000 characters")
    ],
    "seconds": Annotated[float, Meta(gt=0, le=60, description="a number above 0, up to 60")],
    "limit": Annotated[
        int, Meta(ge=1, le=MAX_ROWS, description=f"an integer from 1 to {MAX_ROWS}")
    ],
    "tail": Annotated[int, Meta(ge=1, le=10_000, description="an integer from 1 to 10000")],
    "offset": Annotated[
        int, Meta(ge=0, le=_MAX_NUMBER, description=f"an integer from 0 to {_MAX_NUMBER}")
    ],
}
_TYPES_BY_BASE: dict[Any, Any] = {
    str: Text,
    int: Number,
    float: Annotated[float, Meta(description="a number")],
    bool: Flag,
    tuple[int, int]: Annotated[
        tuple[Number, Number], Meta(description="two integers from 1, as in 1,2")
    ],
}


class UrlParameter(NamedTuple):
    """A parameter in a route's path or query. If `repeatable`, its value is a list of `type`."""

    name: str
    type: Any
    default: Any = None
    description: str | None = None
    alias: str | None = None
    repeatable: bool = False

    @property
    def required(self) -> bool:
        return self.default is NODEFAULT

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its value."""
        value_type = GenericAlias(list, self.type) if self.repeatable else self.type
        schema = msgspec.json.schema(value_type)
        if self.required or self.default is None:
            return schema
        return schema | {"default": self.default}

    def parse(self, text: str) -> Any:
        """Return the value that `text` spells. Raise UsageError if it is not valid."""
        try:
            return self._convert(text)
        except ValueError:
            if get_origin(self.type) is Literal:
                expected = f"one of {', '.join(get_args(self.type))}"
            else:
                expected = get_args(self.type)[-1].description
            raise UsageError(f"{self.name} is {text[:80]!r}, but must be {expected}.") from None

    def _convert(self, text: str) -> Any:
        if get_origin(self.type) is Literal:
            return msgspec.convert(text, self.type)
        base, meta = get_args(self.type)
        # Stricter than msgspec, which takes 1e2 for an integer, and whose `$` allows a newline.
        pattern = _INTEGER if base is int else meta.pattern
        if pattern and not re.fullmatch(pattern, text):
            raise ValueError(text)
        value: object = text
        if base is int:
            value = int(text)
        elif get_origin(base) is tuple:
            value = text.split(",")
        return msgspec.convert(value, self.type, strict=False)


Parameters = Mapping[str, UrlParameter]


def request_parameters(request: type[Request], defaults: Mapping[str, Any]) -> Parameters:
    """Return the parameters of an operation's request. `defaults` replace the request's own."""
    parameters = {}
    for parameter in request.parameters():
        name = parameter.name
        base = get_args(parameter.type)[0] if parameter.repeatable else parameter.type
        parameters[name] = UrlParameter(
            name,
            _TYPES_BY_NAME.get(name) or _TYPES_BY_BASE.get(base, base),
            defaults.get(name, parameter.default),
            parameter.help.text,
            parameter.help.alias,
            parameter.repeatable,
        )
    return parameters


def function_parameters(function: Callable[..., object]) -> Parameters:
    """Return a function's parameters after the first, which is the store."""
    parameters = {}
    for name, parameter in list(inspect.signature(function).parameters.items())[1:]:
        value_type = parameter.annotation
        if get_origin(value_type) in (Union, UnionType):
            (value_type,) = set(get_args(value_type)) - {NoneType}
        default = NODEFAULT if parameter.default is parameter.empty else parameter.default
        parameters[name] = UrlParameter(name, value_type, default)
    return parameters


def parse(parameters: Parameters, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Return the values of the parameters that are given.

    Raises UsageError for one that is missing, repeated, not valid or not known: ignoring a
    misspelled filter would give a wrong answer.
    """
    aliases = {parameter.alias: name for name, parameter in parameters.items()}
    values: dict[str, Any] = {}
    for key, text in pairs:
        if key == "token":
            continue
        name = aliases.get(key, key)
        if name not in parameters:
            known = ", ".join(parameters) or "none"
            raise UsageError(f"There is no parameter {name[:80]!r} here. There are: {known}.")
        parameter = parameters[name]
        if parameter.repeatable:
            values.setdefault(name, []).append(parameter.parse(text))
        elif name in values:
            raise UsageError(f"{name} is given twice. Give it once.")
        else:
            values[name] = parameter.parse(text)
    missing = [name for name in parameters if parameters[name].required and name not in values]
    if missing:
        raise UsageError(f"Give {' and '.join(missing)}.")
    return values
