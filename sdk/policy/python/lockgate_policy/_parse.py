"""From JSON to dataclasses, with types checked."""

import json
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from decimal import Decimal
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")

NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
LISTS = (list, set, frozenset)
UNIONS = (Union, UnionType)
FOUND_CHARACTERS_MAX = 40

field_types: dict[Any, dict[str, Any]] = {}
exact_shapes: set[Any] = set()
"""The dataclasses with a `Decimal` somewhere in them."""
_required: dict[Any, list[str]] = {}


def prepare(shape: Any) -> None:
    """Reading annotations is slow. Done while the module is built, it costs no call anything."""
    if is_dataclass(shape) and shape not in field_types:
        hints, given = get_type_hints(shape), [field for field in fields(shape) if field.init]
        field_types[shape] = {field.name: hints[field.name] for field in given}
        _required[shape] = [field.name for field in given if field.default is field.default_factory is MISSING]
        for inner in field_types[shape].values():
            prepare(inner)
    for inner in get_args(shape):
        prepare(inner)
    if is_dataclass(shape) and _has_decimal(shape, set()):
        exact_shapes.add(shape)


def _has_decimal(shape: Any, seen: set[Any]) -> bool:
    if is_dataclass(shape):
        if shape in seen:
            return False
        seen.add(shape)
        return any(_has_decimal(inner, seen) for inner in field_types.get(shape, {}).values())
    return shape is Decimal or any(_has_decimal(inner, seen) for inner in get_args(shape))


def is_exact(shape: type) -> bool:
    """Whether its JSON must be read with no float on the way."""
    if shape not in field_types:
        prepare(shape)
    return shape in exact_shapes or (shape not in field_types and _has_decimal(shape, set()))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"expected a number, found {name}, which no comparison would hold against")


# `json.loads` would make a decoder for each call.
_EXACT = json.JSONDecoder(parse_float=Decimal, parse_constant=_refuse_constant)
_INEXACT = json.JSONDecoder(parse_constant=_refuse_constant)


def load(text: str, exact: bool) -> Any:
    return (_EXACT if exact else _INEXACT).decode(text)


def dump(value: object) -> str:
    """As `json.dumps`, which cannot write a `Decimal` as a number."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{json.dumps(key)}:{dump(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(dump, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def parse(shape: type[T], value: object, where: str, strict: bool) -> T:
    """If `strict`, a key that the dataclass lacks is an error."""
    return cast(T, _parse(shape, value, where, strict))


def _parse(shape: Any, value: object, where: str, strict: bool) -> object:
    if type(value) is shape or shape is Any or (shape is float and type(value) is int):
        return value
    if shape is Decimal and (type(value) is int or (type(value) is str and NUMBER.fullmatch(value))):
        return Decimal(value)
    if shape is float and type(value) is Decimal:
        return float(value)
    if isinstance(value, dict) and isinstance(shape, type) and (shape in field_types or is_dataclass(shape)):
        return _parse_fields(shape, value, where, strict)
    origin, inner = get_origin(shape), get_args(shape)
    if origin in LISTS and isinstance(value, list):
        return origin(_parse(inner[0], item, f"{where}[{index}]", strict) for index, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _parse(inner[1], item, f"{where}.{key}", strict) for key, item in value.items()}
    if origin is Literal and any(type(value) is type(choice) and value == choice for choice in inner):
        return value
    if origin in UNIONS:
        if value is None and NoneType in inner:
            return None
        choices = [choice for choice in inner if choice is not NoneType]
        # With one choice, its own error says more.
        if len(choices) == 1:
            return _parse(choices[0], value, where, strict)
        for choice in choices:
            try:
                return _parse(choice, value, where, strict)
            except TypeError:
                continue
    raise TypeError(f"{where}: expected {_name(shape)}, found {_shown(value)}")


def _parse_fields(shape: type, value: dict[str, object], where: str, strict: bool) -> object:
    if shape not in field_types:
        prepare(shape)
    types = field_types[shape]
    if strict and (unknown := value.keys() - types.keys()):
        raise TypeError(f"{where}: unknown key `{min(unknown)}`; expected {', '.join(types) or 'none'}")
    for key in _required[shape]:
        if key not in value:
            raise TypeError(f"{where}.{key}: expected {_name(types[key])}, found nothing")
    given = {key: _parse(types[key], value[key], f"{where}.{key}", strict) for key in types if key in value}
    return shape(**given)


def _name(shape: Any) -> str:
    return shape.__name__ if isinstance(shape, type) else str(shape).replace("typing.", "")


def _shown(value: object) -> str:
    if isinstance(value, (dict, list)):
        return "an object" if isinstance(value, dict) else "a list"
    return (str(value) if isinstance(value, Decimal) else json.dumps(value))[:FOUND_CHARACTERS_MAX]
