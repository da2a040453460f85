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
    tool: str
    function: Callable[..., Any]
    parameters: dict[str, type]
    place: dict[str, Any]


result_marks: list[dict[str, Any]] = []
"""The place of each `@on_result`, so that one which no policy has can be refused."""


def tool(*names: str) -> Callable[[F], F]:
    """Marks the method that evaluates these tools.

    It may take the `Call`, the `Context`, and a dataclass of the arguments that it needs, each by its annotation.
    Lockgate holds the names and that dataclass against the bundle's tools.json.
    """
    if not names or not all(isinstance(name, str) and not name.endswith("*") for name in names):
        raise TypeError('name each tool in full, as in `@tool("refund")`')
    return _marker("_lockgate_tools", names, _caller())


def on_result(*names: str) -> Callable[[F], F]:
    """Marks a method that screens what these tools return. A final `*` stands for any ending.

    It may take the `Result`, and whatever a `@tool` method may. Each method that names a tool screens its results.
    """
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError('name each tool, as in `@on_result("find_order")`')
    result_marks.append(_caller())
    return _marker("_lockgate_results", names, result_marks[-1])


def _caller() -> dict[str, Any]:
    """Where the author called the function that calls this."""
    caller = sys._getframe(2)
    # The build sees the project's directory as /0.
    return {"file": caller.f_code.co_filename.removeprefix("/0/"), "line": caller.f_lineno}


def _marker(kind: str, names: tuple[str, ...], place: dict[str, Any]) -> Callable[[F], F]:
    def mark(method: F) -> F:
        vars(method).setdefault(kind, []).extend((name, place) for name in names)
        return method

    return mark


def handlers_of(cls: type, supplied: tuple[type, ...]) -> dict[str, Handler]:
    """By tool. A parameter may be a dataclass, or of a type that is `supplied`."""
    handlers: dict[str, Handler] = {}
    for handler in _marked(cls, "_lockgate_tools", supplied):
        if earlier := handlers.get(handler.tool):
            names = f"`{earlier.function.__name__}` and `{handler.function.__name__}`"
            raise TypeError(f"`{handler.tool}` has two handlers: {names}")
        handlers[handler.tool] = handler
    return handlers


def result_handlers_of(cls: type, supplied: tuple[type, ...]) -> list[Handler]:
    """In the order of the source."""
    return sorted(_marked(cls, "_lockgate_results", supplied), key=lambda handler: handler.place["line"])


def _marked(cls: type, kind: str, supplied: tuple[type, ...]) -> Iterator[Handler]:
    for attribute in dir(cls):
        method: Any = inspect.getattr_static(cls, attribute)
        for name, place in vars(method).get(kind, []) if inspect.isfunction(method) else []:
            yield Handler(name, method, _parameters(method, supplied), place)


def _parameters(method: Callable[..., Any], supplied: tuple[type, ...]) -> dict[str, type]:
    hints = get_type_hints(method)
    parameters: dict[str, Any] = {name: hints.get(name) for name in list(inspect.signature(method).parameters)[1:]}
    for name, shape in parameters.items():
        if shape not in supplied and not is_dataclass(shape):
            choices = ", ".join(f"`{choice.__name__}`" for choice in supplied)
            raise TypeError(f"annotate `{name}` of `{method.__name__}` with {choices} or a dataclass of the arguments")
        prepare(shape)
    return parameters


def describe(handlers: list[Handler], supplied: tuple[type, ...]) -> dict[str, Any]:
    """As the `describe` export gives it."""
    reads = [
        {"tools": [handler.tool], "path": path, "types": types, **handler.place}
        for handler in handlers
        for shape in handler.parameters.values()
        if shape not in supplied
        for path, types in _reads(shape, [], [])
        if path
    ]
    return {"tools": [{"name": handler.tool, **handler.place} for handler in handlers], "reads": reads}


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
