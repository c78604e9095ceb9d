"""How a reading operation is declared, and what the front ends can find out about it.

An operation is a function of a `StoreContext` and a request. The request's fields become the
command's options, the MCP tool's arguments and the HTTP route's parameters. The function's
docstring describes the tool and the route, and its return type describes the JSON.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, TypeVar, Union, get_args, get_origin

from msgspec import NODEFAULT, Struct, structs

Function = TypeVar("Function", bound=Callable[..., object])


class Help(Struct, frozen=True):
    """The documentation of a parameter, written as `Annotated[type, Help(...)]`.

    text: One line for `--help`, the MCP schema and OpenAPI.
    metavar: What `--help` calls the value.
    minimum: The least that a number may be.
    alias: A second name that every front end accepts.
    """

    text: str
    metavar: str | None = None
    minimum: int | None = None
    alias: str | None = None


RunOrLatest = Annotated[
    str | None, Help("A run's id, or its start. Default: this project's latest run.", "RUN")
]
RunOrAll = Annotated[str | None, Help("Only this run. Default: all runs.", "RUN")]
Limit = Annotated[int | None, Help("At most this many.", "N", minimum=0)]
Offset = Annotated[int, Help("How many rows to pass over.", "N", minimum=0)]
TimeZone = Annotated[
    str | None, Help("Count days in this zone, such as UTC, Asia/Tokyo or +05:30.", "ZONE")
]


class Parameter(Struct, frozen=True):
    """One value that a request takes. `type` is never a union: to give None, leave it out."""

    name: str
    type: Any
    default: Any
    help: Help

    @property
    def required(self) -> bool:
        return self.default is NODEFAULT

    @property
    def repeatable(self) -> bool:
        """Whether it is a list, and so may be given several times."""
        return get_origin(self.type) is list


class Request(Struct, frozen=True, kw_only=True):
    """The arguments of an operation. A field `filters: Filters` stands for every run filter.

    filter_help: Other help texts, for filters that mean something special in this request.
    unused_filters: The filters that this request does not take.
    """

    filter_help: ClassVar[dict[str, str]] = {}
    unused_filters: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parameters(cls) -> Iterator[Parameter]:
        """Yield the request's parameters in order, with one for each filter."""
        for field in structs.fields(cls):
            if field.name != "filters":
                yield _parameter(field.name, field.type, field.default)
                continue
            for name, annotation in field.type.__annotations__.items():
                if name not in cls.unused_filters:
                    yield _parameter(name, annotation, None, cls.filter_help.get(name))

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Any:
        """Build a request from its parameters' values. Filters that are None are left out."""
        fields = {name: value for name, value in values.items() if name in cls.__struct_fields__}
        if "filters" in cls.__struct_fields__:
            fields["filters"] = {
                name: value
                for name, value in values.items()
                if name not in fields and value is not None
            }
        return cls(**fields)


class Operation(Struct, frozen=True):
    """A reading operation, as MCP and HTTP see it."""

    name: str
    function: Callable[..., Any]
    request: type[Request]
    result: Any
    description: str

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Operation":
        """Describe `function(context, request)` by its annotations and its docstring."""
        types, description = function.__annotations__, function.__doc__ or ""
        return cls(function.__name__, function, types["request"], types["return"], description)


_OPERATIONS: dict[str, Operation] = {}


def operation(function: Function) -> Function:
    """Register `function(context, request)` as a reading operation, under its own name."""
    _OPERATIONS[function.__name__] = Operation.of(function)
    return function


def all_operations() -> dict[str, Operation]:
    """Import every module in `operations.reading`, and return their operations by name."""
    import pkgutil  # slow to load, and no command needs it

    package = import_module("afterlog.operations.reading")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(_OPERATIONS.items()))


def _parameter(name: str, annotation: Any, default: Any, text: str | None = None) -> Parameter:
    value_type, help = get_args(annotation)
    if get_origin(value_type) in (Union, UnionType):
        # Only Python can give a datetime. The front ends take a time as text.
        (value_type,) = set(get_args(value_type)) - {NoneType, datetime}
    return Parameter(name, value_type, default, structs.replace(help, text=text) if text else help)
