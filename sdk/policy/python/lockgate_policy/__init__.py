"""Write a Lockgate policy in Python.

A policy is a dataclass, filled from its JSON settings, with an `evaluate` method. An exception
denies the call. Import modules at the top of the file: there are no files to load them from later.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from ._parse import parse, prepare
from .facts import Facts, Match

__all__ = ["Call", "Context", "Counter", "Facts", "Permissions", "Policy", "Verdict", "allow", "ask", "deny", "policy"]

T = TypeVar("T")


@dataclass(frozen=True)
class Permissions:
    """Where the run stands before this call. In a run with no agent, each list is empty.

    `held`, `used` and `required` are permissions: the run's, and those of this call's tool. `marks`
    are those that the run holds, and `exercised` those that it has really exercised so far.
    """

    held: list[str]
    used: list[str]
    required: list[str]
    marks: list[str]
    exercised: list[str]


@dataclass(frozen=True)
class Verdict:
    """Make one with `allow`, `deny` or `ask`."""

    kind: Literal["allow", "deny", "ask"]
    code: str = ""
    message: str = ""
    group: str | None = None
    auto: bool = False
    fallback: Literal["deny", "allow"] = "deny"
    approvers: int = 1
    remember: tuple[str, ...] = ()


def allow() -> Verdict:
    """No objection. Another policy may still be stricter."""
    return Verdict("allow")


def deny(code: str, message: str) -> Verdict:
    """`code` is a constant of 1 to 64 of `a-z0-9_.-`, and reaches the ledger. `message` does not."""
    return Verdict("deny", code, message)


def ask(
    code: str,
    message: str,
    *,
    group: str | None = None,
    approvers: int = 1,
    auto: bool = False,
    fallback: Literal["deny", "allow"] = "deny",
    remember: Iterable[str] = (),
) -> Verdict:
    """Asks any approver, or a `group`, or with `auto` a model judge first. An autonomous run gets the `fallback`.

    `approvers` is how many different people must approve: 1 to 16, and only 1 with `auto`.
    An approver may have the answer remembered as the rules in `remember`: up to 16 that a person can read,
    such as `gh pr view`. Together they must cover all that is being asked.
    """
    if group is not None and auto:
        raise ValueError("an ask goes to a group or to the judge, not both")
    rules = tuple(remember)
    # Each letter of a string would become a rule, and so cover other calls.
    if isinstance(remember, str) or not all(isinstance(rule, str) for rule in rules):
        raise TypeError("`remember` is a list of strings")
    return Verdict("ask", code, message, group, auto, fallback, approvers, rules)


@dataclass(frozen=True)
class Call:
    """A tool call that has passed every native stage, its tool's schema included."""

    tool: str
    arguments_json: str

    @cached_property
    def arguments(self) -> dict[str, Any]:
        parsed: dict[str, Any] = json.loads(self.arguments_json)
        return parsed

    def arguments_as(self, shape: type[T]) -> T:
        """The arguments as a dataclass, with types checked. Name only the fields that you need."""
        return parse(shape, self.arguments, "arguments", strict=False)


@dataclass(frozen=True)
class Counter:
    """A total that the host keeps. The host may forget it `keep_seconds` after its last addition."""

    scope: Literal["run", "tenant"]
    key: str
    keep_seconds: int | None = None


class Context(Protocol):
    """What the host knows about the call being judged."""

    @property
    def attributes(self) -> Mapping[str, str]:
        """Values frozen into the run."""

    @property
    def now_ms(self) -> int:
        """When the gate received the call, in milliseconds since the Unix epoch."""

    @property
    def trust_tier(self) -> str:
        """`standard` or `read_only`."""

    @property
    def autonomous(self) -> bool:
        """Whether the run has nobody to approve its calls."""

    @property
    def confined(self) -> bool:
        """Whether the operating system confines this call's commands."""

    @property
    def tool_is_read_only(self) -> bool:
        """Whether the operator declared that the tool only reads."""

    @property
    def tool_declaration(self) -> Mapping[str, Any]:
        """All that the operator declared of the tool."""

    @property
    def permissions(self) -> Permissions:
        """What the run holds, and what it has really done."""

    @property
    def facts(self) -> Facts:
        """The commands, paths and URLs of the call."""

    def match_paths(self, pattern: str) -> list[Match]:
        """Holds each of the facts' paths against a pattern. Allow on `always`, and deny on anything but `never`."""

    def total(self, counter: Counter) -> int:
        """The total before this call."""

    def add(self, counter: Counter, amount: int) -> None:
        """Adds if, and only if, the call ends up allowed."""


class Policy(Protocol):
    def evaluate(self, call: Call, context: Context) -> Verdict:
        """Judges one call. Nothing in memory survives to the next: use a `Counter`."""


P = TypeVar("P", bound=Policy)
exported: list[type[Policy]] = []


def policy(cls: type[P]) -> type[P]:
    """Marks the dataclass that this module exports."""
    prepare(cls)
    exported.append(cls)
    return cls
