"""What a policy asks of the host before any call."""

from dataclasses import dataclass, field

from .results import Selector


@dataclass
class Needs:
    history: bool = False
    tables: list[str] = field(default_factory=list)
    selectors: list[Selector] = field(default_factory=list)
    is_final: bool = False
    """The host asks once, after the policy is configured."""


declared = Needs()


def use_history() -> None:
    """Has runs keep their history, which `history`, `origin`, `origins_in` and `private_values` read."""
    _unless_final("use_history").history = True


def use_table(name: str) -> None:
    """Has the bundle refused, before any call, unless it declares this table."""
    _unless_final("use_table").tables.append(name)


def use_selector(selector: Selector) -> None:
    """Has the bundle refused, before any call, if the selector is wrong."""
    _unless_final("use_selector").selectors.append(selector)


def _unless_final(function: str) -> Needs:
    if declared.is_final:
        raise RuntimeError(f"call `{function}` at the top of policy.py or in `__post_init__`, not in a handler")
    return declared
