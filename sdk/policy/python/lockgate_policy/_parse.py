"""From JSON values to dataclasses, with types checked."""

from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")

_types: dict[Any, dict[str, Any]] = {}


def prepare(shape: Any) -> None:
    """Reading annotations is slow. Done while the module is built, it costs no call anything."""
    if is_dataclass(shape) and shape not in _types:
        hints = get_type_hints(shape)
        _types[shape] = {field.name: hints[field.name] for field in fields(shape) if field.init}
        for inner in _types[shape].values():
            prepare(inner)
    for inner in get_args(shape):
        prepare(inner)


def parse(shape: type[T], value: object, where: str, strict: bool) -> T:
    """If `strict`, a key that the dataclass lacks is an error."""
    return cast(T, _parse(shape, value, where, strict))


def _parse(shape: Any, value: object, where: str, strict: bool) -> object:
    if type(value) is shape or shape is Any or (shape is float and type(value) is int):
        return value
    if is_dataclass(shape) and isinstance(shape, type) and isinstance(value, dict):
        return _parse_fields(shape, value, where, strict)
    origin, inner = get_origin(shape), get_args(shape)
    if origin in (list, set, frozenset) and isinstance(value, list):
        return origin(_parse(inner[0], item, f"{where}[{index}]", strict) for index, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _parse(inner[1], item, f"{where}.{key}", strict) for key, item in value.items()}
    if origin is Literal and any(type(value) is type(choice) and value == choice for choice in inner):
        return value
    if origin in (Union, UnionType):
        for choice in inner:
            try:
                return _parse(choice, value, where, strict)
            except TypeError:
                continue
    found = "null" if type(value) is NoneType else type(value).__name__
    raise TypeError(f"{where}: expected {getattr(shape, '__name__', shape)}, found {found}")


def _parse_fields(shape: type, value: dict[str, object], where: str, strict: bool) -> object:
    if shape not in _types:
        prepare(shape)
    types = _types[shape]
    if strict and (unknown := value.keys() - types.keys()):
        raise TypeError(f"{where}: unknown key `{min(unknown)}`")
    given = {key: _parse(types[key], value[key], f"{where}.{key}", strict) for key in types if key in value}
    return shape(**given)
