"""The tools that run a reading operation. Their arguments come from its request type."""

import json
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, TypeVar, cast

import msgspec
from msgspec import Meta, defstruct

from afterlog.mcp.reply import Reply, plain
from afterlog.mcp.tool import Reader, Skip
from afterlog.model.errors import UsageError
from afterlog.model.json_output import to_json
from afterlog.operations.declaration import Operation, Parameter, all_operations
from afterlog.operations.store import Store

_Tool = TypeVar("_Tool", bound="OperationTool")

_OPERATIONS = all_operations()
_MAX_COUNT = 1000


class OperationTool(Reader, kw_only=True):
    """Replies with the operation's result, as text or as JSON.

    The text is that of `NAME_view(result)` in `afterlog.render.NAME`, if there is such a module. A
    subclass overrides `answer` to page its rows or to suggest the next call: see `tool_for`.
    """

    operation: ClassVar[Operation]

    json: Annotated[bool, Meta(description="Give the result as JSON, in place of text.")] = False

    def request(self, **overrides: Any) -> Any:
        """Return the operation's request for this call, with some values replaced."""
        request_type = self.operation.request
        values = {
            parameter.name: getattr(self, _argument_name(parameter))
            for parameter in request_type.parameters()
        }
        return request_type.from_values(values | overrides)

    def result(self, store: Store, **overrides: Any) -> Any:
        """Run the operation, and return its result."""
        return store.call(self.operation.function, self.request(**overrides))

    def answer(self, store: Store) -> Reply:
        name = self.operation.name
        if not find_spec(module := f"afterlog.render.{name}"):
            return self._json_answer(store)
        view = getattr(import_module(module), f"{name}_view")
        return Reply(plain(view(self.result(store))))

    def whole_reply(self, store: Store) -> Reply:
        if not self.json:
            return self.answer(store)
        if getattr(self, "skip", 0) and "skip" not in self.first_arguments:
            raise UsageError("Here, skip only pages through text. Leave out skip or json.")
        return self._json_answer(store)

    def _json_answer(self, store: Store) -> Reply:
        # Encoded a second time to get ASCII, so that no recorded character can start a line.
        value = json.loads(msgspec.json.encode(to_json(self.result(store))))
        return Reply(json.dumps(value, separators=(",", ":")))


def tool_for(function: Callable[..., Any]) -> Callable[[type[_Tool]], type[_Tool]]:
    """Make a class the tool of an operation, by adding the arguments that it does not declare.

    It declares one itself to give it another default or limit. Without a docstring of its own, it
    takes the operation's.
    """
    operation = _OPERATIONS[function.__name__]
    return lambda tool: _with_request_fields(tool, operation, tool.__name__, tool.__doc__)


def default_tools(written: list[type[Any]]) -> list[type[OperationTool]]:
    """Return a tool for each operation that has none among the `written` ones."""
    covered = {tool.operation.name for tool in written if issubclass(tool, OperationTool)}
    return [
        _with_request_fields(OperationTool, operation, name.title().replace("_", ""), None)
        for name, operation in _OPERATIONS.items()
        if name not in covered
    ]


def _with_request_fields(
    tool: type[_Tool], operation: Operation, name: str, description: str | None
) -> type[_Tool]:
    parameters = list(operation.request.parameters())
    fields = [
        (_argument_name(parameter), _argument_type(parameter), parameter.default)
        for parameter in parameters
        if _argument_name(parameter) not in tool.__struct_fields__
    ]
    namespace = {
        "__doc__": description or operation.description,
        "operation": operation,
        "first_arguments": tuple(map(_argument_name, parameters)),
        "aliases": {p.help.alias: p.name for p in parameters if p.help.alias},
    }
    subclass = defstruct(name, fields, bases=(tool,), namespace=namespace, kw_only=True)
    return cast(type[_Tool], subclass)


def _argument_name(parameter: Parameter) -> str:
    """In every tool, `offset` counts the reply's characters, so that of the rows is `skip`."""
    return "skip" if parameter.name == "offset" else parameter.name


def _argument_type(parameter: Parameter) -> Any:
    if parameter.name == "offset":
        return Skip
    value_type = parameter.type
    if value_type is int:
        value_type = Annotated[int, Meta(ge=parameter.help.minimum, le=_MAX_COUNT)]
    if parameter.default is None:
        value_type |= None
    return Annotated[value_type, Meta(description=parameter.help.text)]
