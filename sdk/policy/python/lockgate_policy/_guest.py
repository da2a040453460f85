"""Joins policy.py to the `lockgate:policy` world. Only `lockgate policy build` imports this."""

import decimal
import importlib
import json
import sys
import traceback
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeVar

import wit_world
from componentize_py_types import Err
from wit_world.imports import context as host
from wit_world.imports import types

from lockgate_policy import (
    SUPPLIED_WITH_RESULT,
    Call,
    Counter,
    Permissions,
    Verdict,
    allow,
    deny,
    evaluate,
    exported,
    handlers,
    result_handlers,
    screen_result,
)
from lockgate_policy._needs import declared
from lockgate_policy._parse import dump, exact_shapes, is_exact, load, parse, prepare
from lockgate_policy._tools import describe, result_marks
from lockgate_policy.facts import Facts, Match
from lockgate_policy.history import EarlierCalls, Outcome, Provenance, ResultField
from lockgate_policy.results import Selector
from lockgate_policy.tables import Row

T = TypeVar("T")

MESSAGE_BYTES_MAX = 16 << 10
# A number from the host has up to 400 digits, and an exponent of up to 400 either way.
EXACT_DIGITS = 1_200
MATCHES: list[Match] = ["never", "maybe", "always"]

for shape in [Facts, Permissions, EarlierCalls, Provenance, *vars(importlib.import_module("policy")).values()]:
    prepare(shape if isinstance(shape, type) else None)
if len(exported) != 1:
    raise ImportError(f"expected one class in policy.py that is marked with @policy, found {len(exported)}")
# A handler that is left out would let results through unscreened.
for place in result_marks:
    if place["file"] == "policy.py" and all(place != handler.place for handler in result_handlers[exported[0]]):
        raise ImportError(f"policy.py:{place['line']}: `@on_result` must mark a method of `{exported[0].__name__}`")
# Python would round each sum to 28 digits.
if exact_shapes and decimal.getcontext().prec == decimal.DefaultContext.prec:
    decimal.getcontext().prec = EXACT_DIGITS
configured: list[object] = []


class Output:
    """Unbuffered, and it holds no WASI handle, which a snapshot could not keep."""

    def write(self, text: str) -> int:
        host.print(text.encode(errors="replace"))
        return len(text)

    def flush(self) -> None:
        pass


class HostContext:
    @cached_property
    def attributes(self) -> dict[str, str]:
        return {name: host.attribute(name) or "" for name in host.attribute_names()}

    @property
    def now_ms(self) -> int:
        return host.now()

    def local_time(self, zone: str) -> datetime:
        seconds, milliseconds = divmod(host.now(), 1000)
        offset = host.zone_offset(zone, seconds)
        if offset is None:
            raise ValueError(f"there is no time zone `{zone}`")
        fixed = timezone(timedelta(seconds=offset.seconds), offset.abbreviation)
        return datetime.fromtimestamp(seconds, fixed).replace(microsecond=1000 * milliseconds)

    @property
    def has_agent(self) -> bool:
        return host.has_agent()

    @property
    def trust_tier(self) -> str:
        return host.trust_tier()

    @property
    def autonomous(self) -> bool:
        return host.autonomous()

    @property
    def confined(self) -> bool:
        return host.confined()

    @property
    def tool_is_read_only(self) -> bool:
        return host.tool_is_read_only()

    @cached_property
    def facts(self) -> Facts:
        return parse(Facts, json.loads(host.facts()), "facts", strict=False)

    @cached_property
    def tool_declaration(self) -> dict[str, Any]:
        return dict(json.loads(host.tool_declaration()))

    @cached_property
    def permissions(self) -> Permissions:
        if not host.has_agent():
            raise RuntimeError("the policy reads the run's permissions, but the run has no agent")
        return parse(Permissions, json.loads(host.permissions()), "permissions", strict=False)

    def match_paths(self, pattern: str) -> list[Match]:
        return [MATCHES[found.value] for found in host.match_paths(pattern)]

    def total(self, counter: Counter) -> int:
        return host.total(lower_counter(counter))

    def total_decimal(self, counter: Counter) -> Decimal:
        return Decimal(host.total_decimal(lower_counter(counter)))

    def add(self, counter: Counter, amount: int | Decimal) -> None:
        if not isinstance(amount, (int, Decimal)) or not 0 <= amount < 1 << 64:
            raise ValueError(f"a counter takes an int or a Decimal from 0 to 2**64 - 1, found {amount!r}")
        if isinstance(amount, Decimal):
            host.add_decimal(lower_counter(counter), str(amount.copy_abs()), counter.keep_seconds)
        else:
            host.add(lower_counter(counter), amount, counter.keep_seconds)

    def give_back_on_failure(self, counter: Counter) -> None:
        host.give_back_on_failure(lower_counter(counter))

    def lookup(self, table: str, key: str) -> Row | None:
        found = host.lookup(as_text(table, "table"), as_text(key, "key"))
        return None if found is None else Row(load(found, exact=True))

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
        require_history()
        query = {
            "tools": [tools] if isinstance(tools, str) else tools,
            "outcomes": outcomes,
            "arguments": arguments,
            "result": result,
            "within_seconds": within_seconds,
            "limit": limit,
            "with_results": with_results,
            "or_without_fields": or_without_fields,
        }
        return lift(EarlierCalls, host.history(dump(without_none(query))))

    def origin(self, value: str) -> Provenance:
        require_history()
        return lift(Provenance, host.origin(as_text(value, "value")))

    def origins_in(self, text: str) -> list[Provenance]:
        require_history()
        return lift(list[Provenance], host.origins_in(as_text(text, "text")))

    def private_values(self, text: str) -> list[ResultField]:
        require_history()
        return lift(list[ResultField], host.private_values(as_text(text, "text")))


class HostResult:
    @cached_property
    def value(self) -> Any:
        return load(host.result_value(), exact=True)

    def value_as(self, shape: type[T]) -> T:
        return parse(shape, self.value, "result", strict=False)

    @property
    def failed(self) -> bool:
        return host.result_failed()

    def count(self, selector: Selector) -> int:
        return host.count_in_result(dump(without_none(vars(selector))))

    def redact(self, selector: Selector, code: str) -> None:
        host.redact(dump(without_none(vars(selector))), as_text(code, "code"))


class WitWorld(wit_world.WitWorld):
    def configure(self, settings: bytes) -> None:
        sys.stdout = sys.stderr = Output()
        try:
            text = settings.decode().removeprefix("\ufeff").rstrip()
            values = load(text or "{}", is_exact(exported[0]))
            configured.append(parse(exported[0], values, "settings", strict=True))
        except json.JSONDecodeError as error:
            raise Err(f"line {error.lineno}: not JSON: {error.msg}") from error
        except Exception as error:
            raise Err(str(error)) from error
        declared.is_final = True

    def needs(self) -> str:
        needs = {
            "history": declared.history,
            "results": [handler.tool for handler in result_handlers[exported[0]]],
            "tables": declared.tables,
            "selectors": [without_none(vars(selector)) for selector in declared.selectors],
        }
        return json.dumps({key: value for key, value in needs.items() if value})

    def describe(self, tools: str) -> str:
        every_handler = [*handlers[exported[0]].values(), *result_handlers[exported[0]]]
        return json.dumps(describe(every_handler, SUPPLIED_WITH_RESULT))

    def evaluate(self, call: types.Call) -> types.Verdict:
        try:
            return lower(evaluate(configured[0], Call(call.tool, call.arguments), HostContext()))
        except Exception as error:
            print_frames(error)
            return lower(deny("policy_failed", f"{type(error).__name__}: {error}"))

    def screen_result(self, call: types.Call) -> types.Verdict:
        try:
            verdict = screen_result(configured[0], Call(call.tool, call.arguments), HostResult(), HostContext())
            return lower(allow() if verdict.kind == "pass" else deny(verdict.code, verdict.message))
        except Exception as error:
            print_frames(error)
            # The error may quote the result, and the agent reads the reason.
            print(f"{type(error).__name__}: {error}")
            return lower(deny("policy_failed", "the policy failed while screening the result"))


def print_frames(error: Exception) -> None:
    for frame, line in traceback.walk_tb(error.__traceback__):
        print(f"at {frame.f_code.co_name} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})")


def require_history() -> None:
    if not declared.history:
        raise RuntimeError("the policy reads the run's history, so call `use_history()` at the top of policy.py")


def as_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"`{name}`: expected str, found {type(value).__name__}")
    return value


def without_none(members: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in members.items() if value is not None}


def lift(shape: type[T], answer: str) -> T:
    return parse(shape, load(answer, exact=True), "history", strict=False)


def lower_counter(counter: Counter) -> host.Counter:
    return host.Counter({"run": host.Scope.RUN, "tenant": host.Scope.TENANT}[counter.scope], counter.key)


def lower(verdict: Verdict) -> types.Verdict:
    if not isinstance(verdict, Verdict):
        raise TypeError(f"a policy must return allow(), deny(…) or ask(…), found {type(verdict).__name__}")
    if verdict.kind == "allow":
        return types.Verdict_Allow()
    message = verdict.message.encode(errors="replace")[:MESSAGE_BYTES_MAX].decode(errors="ignore")
    reason = types.Reason(verdict.code, message)
    if verdict.kind != "ask":
        return types.Verdict_Deny(reason)
    # A number past 32 bits would wrap around to one that the host accepts.
    host.require_approvers(min(max(verdict.approvers, 0), 2**32 - 1))
    host.remember_as(list(verdict.remember))
    reviewer = types.Reviewer_Auto() if verdict.auto else types.Reviewer_Human(verdict.group)
    fallback = types.Fallback.ALLOW if verdict.fallback == "allow" else types.Fallback.DENY
    return types.Verdict_RequireApproval(types.Approval(reason, reviewer, fallback))
