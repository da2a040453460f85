"""What a tool returned, and what a policy may do about it."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Selector:
    """Finds parts of a result: a field, a pattern or a detector, or a field and one of the others within it."""

    field: str | None = None
    """A path such as `card.number`, at any depth."""
    pattern: str | None = None
    """A regular expression, which the host runs."""
    detector: Literal["card_number", "iban", "credential"] | None = None


class Result(Protocol):
    """What an allowed call returned, before the agent sees it."""

    @property
    def value(self) -> Any:
        """Its JSON value, or else its text. A fraction is a `Decimal`."""

    def value_as(self, shape: type[T]) -> T:
        """The value as a dataclass or another type, with types checked."""

    @property
    def failed(self) -> bool:
        """Whether the result is an error."""

    def count(self, selector: Selector) -> int:
        """How often the selector finds something."""

    def redact(self, selector: Selector, code: str) -> None:
        """Has all that the selector finds replaced, if the result is passed. `code` is as a denial's."""


@dataclass(frozen=True)
class ResultVerdict:
    """Make one with `pass_result` or `withhold`."""

    kind: Literal["pass", "withhold"]
    code: str = ""
    message: str = ""


def pass_result() -> ResultVerdict:
    """The agent may see the result, with each redaction that was asked for."""
    return ResultVerdict("pass")


def withhold(code: str, message: str) -> ResultVerdict:
    """The agent gets `message` in place of the result, so do not quote the result in it."""
    return ResultVerdict("withhold", code, message)
