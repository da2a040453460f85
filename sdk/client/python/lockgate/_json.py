"""JSON in which a `Decimal` is a number with all its digits."""

import json
import re
import secrets
from decimal import Decimal
from typing import Any


def encode(value: object) -> str:
    text, prefix, decimals = _with_stand_ins(value)
    return re.sub(f'"({prefix}[0-9]+)"', lambda found: str(decimals[found[1]]), text) if decimals else text


def copy(value: object) -> Any:
    """What the gate would see of `value`, in which a `Decimal` is still one."""
    text, _, decimals = _with_stand_ins(value)

    def restore(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: restore(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [restore(inner) for inner in item]
        return decimals.get(item, item) if isinstance(item, str) else item

    return restore(json.loads(text)) if decimals else json.loads(text)


def _with_stand_ins(value: object) -> tuple[str, str, dict[str, Decimal]]:
    """`json` cannot write a number of our spelling, so a string stands in for each, which no argument could guess."""
    prefix = secrets.token_hex(16)
    decimals: dict[str, Decimal] = {}

    def stand_in(item: object) -> str:
        if not isinstance(item, Decimal):
            raise TypeError(f"Object of type {type(item).__name__} is not JSON serializable")
        if not item.is_finite():
            raise ValueError(f"JSON has no number {item}")
        name = f"{prefix}{len(decimals)}"
        decimals[name] = Decimal(item)
        return name

    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=stand_in), prefix, decimals
