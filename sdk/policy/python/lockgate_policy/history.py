"""What the host knows of a run's earlier calls, and of where a value came from."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from ._parse import parse

T = TypeVar("T")

Outcome = Literal["denied", "asked", "allowed", "succeeded", "failed"]
"""An `allowed` call has no result yet."""

Origin = Literal["intent", "trusted", "untrusted", "nowhere"]
"""The user's words, a result's field that is declared trusted, any other part of a result, or none of them."""


@dataclass(frozen=True)
class EarlierCall:
    """In its `arguments` and `result`, a fraction is a `Decimal`."""

    id: str
    tool: str
    at_ms: int
    outcome: Outcome
    arguments: Any
    result: Any = None

    def arguments_as(self, shape: type[T]) -> T:
        return parse(shape, self.arguments, "arguments", strict=False)

    def result_as(self, shape: type[T]) -> T:
        return parse(shape, self.result, "result", strict=False)


@dataclass(frozen=True)
class EarlierCalls:
    """It is true if any call matched."""

    count: int
    """How many calls matched, whatever the limit."""
    calls: list[EarlierCall]
    """The latest of them, latest first."""

    def __bool__(self) -> bool:
        return self.count > 0


@dataclass(frozen=True)
class ResultField:
    """A field of an earlier call's result."""

    tool: str
    call: str
    field: str


@dataclass(frozen=True)
class Provenance:
    """Where a value came from."""

    value: str
    origin: Origin
    sources: list[ResultField]
    """The results of that kind that it appears in."""
    summary: str
    """The rest of a sentence about the value, such as `appears only in the text of bill.txt`."""
