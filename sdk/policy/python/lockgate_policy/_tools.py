"""A policy's handlers, and the description of what they read."""

import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from decimal import Decimal
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from ._parse import LISTS, UNIONS, field_types, prepare

F = TypeVar("F", bound=Callable[..., Any])

JSON_TYPES: dict[Any, list[str]] = {
    bool: ["boolean"],
    int: ["integer"],
    float: ["number"],
    Decimal: ["number", "string"],
    str: ["string"],
    dict: ["object"],
    **{kind: ["array"] for kind in LISTS},
}


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    parameters: dict[str, type]
    place: dict[str, Any]


def tool(*names: str) -> Callable[[F], F]:
    """Marks the method that evaluates these tools.

    It may take the `Call`, the `Context`, and a dataclass of the arguments that it needs, each by its annotation.
    Lockgate holds the names and that dataclass against the bundle's tools.json.
    """
    if not names or not all(isinstance(name, str) and not name.endswith("*") for name in names):
        raise TypeError('name each tool in full, as in `@tool("refund")`')
    caller = sys._getframe(1)
    # The build sees the project's directory as /0.
    place = {"file": caller.f_code.co_filename.removeprefix("/0/"), "line": caller.f_lineno}

    def mark(method: F) -> F:
        vars(method).setdefault("_lockgate_tools", []).extend((name, place) for name in names)
        return method

    return mark


def handlers_of(cls: type, supplied: tuple[type, ...]) -> dict[str, Handler]:
    """By tool. A parameter may be a dataclass, or of a type that is `supplied`."""
    handlers: dict[str, Handler] = {}
    for attribute in dir(cls):
        method: Any = inspect.getattr_static(cls, attribute)
        for name, place in vars(method).get("_lockgate_tools", []) if inspect.isfunction(method) else []:
            if name in handlers:
                raise TypeError(f"`{name}` has two handlers: `{handlers[name].function.__name__}` and `{attribute}`")
            handlers[name] = Handler(method, _parameters(method, supplied), place)
    return handlers


def _parameters(method: Callable[..., Any], supplied: tuple[type, ...]) -> dict[str, type]:
    hints = get_type_hints(method)
    parameters: dict[str, Any] = {name: hints.get(name) for name in list(inspect.signature(method).parameters)[1:]}
    for name, shape in parameters.items():
        if shape not in supplied and not is_dataclass(shape):
            raise TypeError(
                f"annotate `{name}` of `{method.__name__}` with `Call`, `Context` or a dataclass of the arguments"
            )
        prepare(shape)
    return parameters


def describe(handlers: dict[str, Handler], supplied: tuple[type, ...]) -> dict[str, Any]:
    """As the `describe` export gives it."""
    reads = [
        {"tools": [name], "path": path, "types": types, **handler.place}
        for name, handler in handlers.items()
        for shape in handler.parameters.values()
        if shape not in supplied
        for path, types in _reads(shape, [], [])
        if path
    ]
    return {"tools": [{"name": name, **handler.place} for name, handler in handlers.items()], "reads": reads}


def _reads(shape: Any, path: list[str], enclosing: list[Any]) -> Iterator[tuple[list[str], list[str]]]:
    choices = [choice for choice in get_args(shape) if choice is not NoneType]
    if get_origin(shape) in UNIONS and len(choices) == 1:
        yield from _reads(choices[0], path, enclosing)
    elif is_dataclass(shape) and field_types[shape] and shape not in enclosing:
        for key, inner in field_types[shape].items():
            yield from _reads(inner, [*path, key], [*enclosing, shape])
    elif get_origin(shape) in LISTS and choices and _json_types(choices[0]):
        yield from _reads(choices[0], [*path, "*"], enclosing)
    else:
        yield path, _json_types(shape)


def _json_types(shape: Any) -> list[str]:
    """Empty if any will do."""
    origin = get_origin(shape)
    if origin in UNIONS or origin is Literal:
        choices = [type(choice) if origin is Literal else choice for choice in get_args(shape)]
        each = [_json_types(choice) for choice in choices if choice is not NoneType]
        return sorted({name for types in each for name in types}) if all(each) else []
    return ["object"] if is_dataclass(shape) else JSON_TYPES.get(origin or shape, [])
