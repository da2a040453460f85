"""Write a Lockgate policy in Python.

A policy is a dataclass, filled from its JSON settings, with a `@tool` method for each tool. Any other tool goes to
its `evaluate` method, or with none is denied. An exception denies the call too. An `@on_result` method screens what a
tool returned. Import modules at the top of the file: there are no files to load them from later.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

from ._needs import use_history, use_selector, use_table
from ._parse import is_exact, load, parse, prepare
from ._tools import Handler, handlers_of, on_result, result_handlers_of, tool
from .facts import Facts, Match
from .history import EarlierCall, EarlierCalls, Origin, Outcome, Provenance, ResultField
from .results import Result, ResultVerdict, Selector, pass_result, withhold
from .tables import Row

__all__ = [
    "Call",
    "Context",
    "Counter",
    "EarlierCall",
    "EarlierCalls",
    "Facts",
    "Origin",
    "Outcome",
    "Permissions",
    "Policy",
    "Provenance",
    "Result",
    "ResultField",
    "ResultVerdict",
    "Row",
    "Selector",
    "Verdict",
    "allow",
    "ask",
    "deny",
    "evaluate",
    "on_result",
    "pass_result",
    "policy",
    "screen_result",
    "tool",
    "use_history",
    "use_selector",
    "use_table",
    "withhold",
]

T = TypeVar("T")


@dataclass(frozen=True)
class Permissions:
    """Where the run stands before this call.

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
        """A fraction is a float here. For money, use `arguments_as` with a `Decimal` field."""
        parsed: dict[str, Any] = json.loads(self.arguments_json)
        return parsed

    def arguments_as(self, shape: type[T]) -> T:
        """The arguments as a dataclass, with types checked. Name only the fields that you need."""
        values = load(self.arguments_json, exact=True) if is_exact(shape) else self.arguments
        return parse(shape, values, "arguments", strict=False)


@dataclass(frozen=True)
class Counter:
    """A total that the host keeps. The host may forget it `keep_seconds` after its last addition."""

    scope: Literal["run", "tenant"]
    key: str
    keep_seconds: int | None = None


class Context(Protocol):
    """What the host knows about the call being evaluated."""

    @property
    def attributes(self) -> Mapping[str, str]:
        """Values frozen into the run."""

    @property
    def now_ms(self) -> int:
        """When the gate received the call, in milliseconds since the Unix epoch."""

    def local_time(self, zone: str) -> datetime:
        """The time of the call in an IANA zone such as `Europe/Berlin`, with the offset that the zone has then."""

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
    def has_agent(self) -> bool:
        """Whether the run has an agent, and so has `permissions`."""

    @property
    def permissions(self) -> Permissions:
        """What the run holds, and what it has really done. It raises in a run with no agent."""

    @property
    def facts(self) -> Facts:
        """The commands, paths and URLs of the call."""

    def match_paths(self, pattern: str) -> list[Match]:
        """Holds each of the facts' paths against a pattern. Allow on `always`, and deny on anything but `never`."""

    def total(self, counter: Counter) -> int:
        """The total before this call."""

    def total_decimal(self, counter: Counter) -> Decimal:
        """As `total`, with the fractions that were added."""

    def add(self, counter: Counter, amount: int | Decimal) -> None:
        """Adds if, and only if, the call ends up allowed. A `Decimal` is exact to 18 places."""

    def give_back_on_failure(self, counter: Counter) -> None:
        """Has what this evaluation adds to the counter given back if the call provably fails."""

    def lookup(self, table: str, key: str) -> Row | None:
        """The row with this key, if any. A table that is missing, too old or not declared denies the call."""

    def history(
        self,
        *,
        tools: Sequence[str] | None = None,
        outcomes: Sequence[Outcome] | None = None,
        arguments: Mapping[str, object] | None = None,
        result: Mapping[str, object] | None = None,
        within_seconds: int | None = None,
        limit: int | None = None,
        with_results: bool = True,
        or_without_fields: bool = False,
    ) -> EarlierCalls:
        """This run's earlier calls. This method and the next three need `use_history()`.

        Each parameter narrows the search. A tool's final `*` stands for any ending. The outcomes are by default
        `allowed`, `succeeded` and `failed`. `arguments` and `result` map paths such as `order.id` to the values
        that they must equal. The answer has the latest `limit` calls: 10 by default, and at most 1,000.
        With `or_without_fields`, a result that is only text, or was not kept, passes `result`. Set it for a denial.
        """

    def origin(self, value: str) -> Provenance:
        """Where a whole value came from. A card shows each answer."""

    def origins_in(self, text: str) -> list[Provenance]:
        """The origin of each email address, link and account number in a text."""

    def private_values(self, text: str) -> list[ResultField]:
        """The fields declared private whose values a text or JSON carries."""


class Policy(Protocol):
    def evaluate(self, call: Call, context: Context) -> Verdict:
        """Evaluates one call. Nothing in memory survives to the next: use a `Counter`."""


SUPPLIED = (Call, Context)
SUPPLIED_WITH_RESULT = (*SUPPLIED, Result)
exported: list[type] = []
handlers: dict[type, dict[str, Handler]] = {}
result_handlers: dict[type, list[Handler]] = {}


def policy(cls: type[T]) -> type[T]:
    """Marks the dataclass that this module exports."""
    prepare(cls)
    handlers[cls] = handlers_of(cls, SUPPLIED)
    result_handlers[cls] = result_handlers_of(cls, SUPPLIED_WITH_RESULT)
    if not handlers[cls] and not hasattr(cls, "evaluate"):
        raise TypeError(f"`{cls.__name__}` evaluates nothing: give it a method marked with `@tool(…)`, or `evaluate`")
    exported.append(cls)
    return cls


def evaluate(instance: Any, call: Call, context: Context) -> Verdict:
    """What an instance of a `@policy` class says of a call. A test can use this with no Wasm."""
    verdict: Verdict
    if handler := handlers.get(type(instance), {}).get(call.tool):
        verdict = _run(handler, instance, call, {Call: call, Context: context})
    elif hasattr(instance, "evaluate"):
        verdict = instance.evaluate(call, context)
    else:
        verdict = deny("no_rule", f"no rule covers `{call.tool}`")
    return verdict


def screen_result(instance: Any, call: Call, result: Result, context: Context) -> ResultVerdict:
    """What an instance of a `@policy` class says of a result. A test can use this with no Wasm."""
    verdict = withhold("no_rule", f"no rule covers the results of `{call.tool}`")
    for handler in result_handlers[type(instance)]:
        name = handler.tool
        if call.tool.startswith(name[:-1]) if name.endswith("*") else call.tool == name:
            verdict = _run(handler, instance, call, {Call: call, Context: context, Result: result})
            if not isinstance(verdict, ResultVerdict):
                raise TypeError(f"`{handler.function.__name__}` must return pass_result() or withhold(…)")
            if verdict.kind != "pass":
                break
    return verdict


def _run(handler: Handler, instance: Any, call: Call, supplied: dict[type, object]) -> Any:
    given = {
        name: supplied[shape] if shape in supplied else call.arguments_as(shape)
        for name, shape in handler.parameters.items()
    }
    return handler.function(instance, **given)
