"""A tool's result as the text that the gate is shown."""

import dataclasses
import datetime
import enum
import json
import math
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from uuid import UUID

# Their text says all that there is to them.
WRITTEN_AS_TEXT = (Decimal, UUID, PurePath, datetime.date, datetime.time, datetime.timedelta)


class Output:
    """`text` is None if the value cannot be written. `is_whole` is false if it holds more than the text shows."""

    def __init__(self, value: object) -> None:
        self.text: str | None = None
        self.is_whole = True
        try:
            plain = json.dumps(self._plain(value), separators=(",", ":"), ensure_ascii=False)
            self.text = value if isinstance(value, str) else plain
        except (TypeError, ValueError, RecursionError):
            self.is_whole = False

    def _plain(self, value: object) -> object:
        if isinstance(value, enum.Enum):
            return self._plain(value.value)
        # With a bare NaN the text would not be JSON, and no policy would find its fields.
        if isinstance(value, WRITTEN_AS_TEXT) or (isinstance(value, float) and not math.isfinite(value)):
            return str(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {self._plain(key): self._plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._plain(item) for item in value]
        if dataclasses.is_dataclass(value):
            return {field.name: self._plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        # This is how a Pydantic model gives its fields.
        if callable(dump := getattr(value, "model_dump", None)):
            return self._plain(dump())
        self.is_whole = False
        return str(value)
