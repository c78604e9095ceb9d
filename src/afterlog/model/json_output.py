"""How a result becomes JSON. The values and the schema both follow from the result's type."""

from collections.abc import Callable
from functools import cache
from types import GenericAlias
from typing import Any, ClassVar, NamedTuple, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, UNSET, Struct, UnsetType, defstruct

from afterlog.model.times import format_timestamp

_TIMESTAMPS = ("start_us", "ts_us")


class JsonStruct(Struct, gc=False):
    """A result whose JSON is not simply its fields, or that holds such results.

    Each field or property gives the key of its name, except that:

    - `start_us` and `ts_us` give the timestamps `start` and `ts`;
    - any other `*_us` gives `*_ms`;
    - `*_json` gives the key without that suffix;
    - a value whose type sets `json_inline` gives its own keys.

    json_keys: The fields and properties to give, in order. Defaults to every field.
    json_extra: More properties, to give after those.
    json_types: The schema of any key whose annotation does not describe it.
    """

    json_keys: ClassVar[tuple[str, ...]] = ()
    json_extra: ClassVar[tuple[str, ...]] = ()
    json_inline: ClassVar[bool] = False
    json_types: ClassVar[dict[str, Any]] = {}

    def as_json(self) -> dict[str, Any]:
        """Return the object that `--json` prints, for `msgspec.json.encode`."""
        result: dict[str, Any] = {}
        for key, attribute, _, convert in _json_fields(type(self)):
            value = getattr(self, attribute)
            if convert and value is not None:
                value = convert(value)
            if key is None:
                result |= value
            else:
                result[key] = value
        return result


def to_json(result: Any) -> Any:
    """Return any result in the form to give to `msgspec.json.encode`."""
    return result.as_json() if hasattr(result, "as_json") else result


@cache
def json_type(annotation: Any) -> Any:
    """Return a type whose msgspec schema describes the JSON of values of type `annotation`."""
    if get_origin(annotation) is list:
        return GenericAlias(list, json_type(get_args(annotation)[0]))
    if not _is_json_struct(annotation):
        return annotation
    fields = [
        (key, key_type, UNSET if UnsetType in get_args(key_type) else NODEFAULT)
        for key, key_type in _key_types(annotation).items()
    ]
    namespace = {"__doc__": annotation.__doc__}
    return defstruct(annotation.__name__, fields, kw_only=True, namespace=namespace)


class _JsonField(NamedTuple):
    key: str | None  # None if the value is inlined
    attribute: str
    type: Any
    convert: Callable[[Any], Any] | None = None


@cache
def _json_fields(cls: type[JsonStruct]) -> list[_JsonField]:
    annotations = get_type_hints(cls)
    fields = []
    for name in (*(cls.json_keys or cls.__struct_fields__), *cls.json_extra):
        annotation = annotations.get(name) or get_type_hints(getattr(cls, name).fget)["return"]
        fields.append(_json_field(name, annotation))
    return fields


def _json_field(name: str, annotation: Any) -> _JsonField:
    if name in _TIMESTAMPS:
        return _JsonField(name.removesuffix("_us"), name, str, format_timestamp)
    if name.endswith("_us"):
        ms_type = float if annotation is int else float | None
        return _JsonField(name.removesuffix("_us") + "_ms", name, ms_type, lambda us: us / 1000)
    key = name.removesuffix("_json")
    if _is_json_struct(annotation):
        return _JsonField(None if annotation.json_inline else key, name, annotation, to_json)
    if get_origin(annotation) is list and _is_json_struct(get_args(annotation)[0]):
        return _JsonField(key, name, annotation, lambda items: list(map(to_json, items)))
    return _JsonField(key, name, annotation)


def _key_types(cls: type[JsonStruct]) -> dict[str, Any]:
    types: dict[str, Any] = {}
    for field in _json_fields(cls):
        types |= _key_types(field.type) if field.key is None else {field.key: field.type}
    return {key: json_type(key_type) for key, key_type in (types | cls.json_types).items()}


def _is_json_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, JsonStruct)
