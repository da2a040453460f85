"""What a lookup in a table finds."""

from dataclasses import dataclass
from typing import Any, TypeVar

from ._parse import parse

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """A row that exists. It is true even if its value is empty or null."""

    value: Any
    """Its JSON value, in which a fraction is a `Decimal`."""

    def value_as(self, shape: type[T]) -> T:
        """The value as a dataclass or another type, with types checked."""
        return parse(shape, self.value, "row", strict=False)
