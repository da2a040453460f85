"""Joins policy.py to the `lockgate:policy` world. Only `lockgate policy build` imports this."""

import decimal
import importlib
import json
import sys
import traceback
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from functools import cached_property
from typing import Any

import wit_world
from componentize_py_types import Err
from wit_world.imports import context as host
from wit_world.imports import types

from lockgate_policy import SUPPLIED, Call, Counter, Permissions, Verdict, deny, evaluate, exported, handlers
from lockgate_policy._parse import exact_shapes, is_exact, load, parse, prepare
from lockgate_policy._tools import describe
from lockgate_policy.facts import Facts, Match

MESSAGE_BYTES_MAX = 16 << 10
# A number from the host has up to 400 digits, and an exponent of up to 400 either way.
EXACT_DIGITS = 1_200
MATCHES: list[Match] = ["never", "maybe", "always"]

for shape in [Facts, Permissions, *vars(importlib.import_module("policy")).values()]:
    prepare(shape if isinstance(shape, type) else None)
if len(exported) != 1:
    raise ImportError(f"expected one class in policy.py that is marked with @policy, found {len(exported)}")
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

    def describe(self, tools: str) -> str:
        return json.dumps(describe(handlers[exported[0]], SUPPLIED))

    def evaluate(self, call: types.Call) -> types.Verdict:
        try:
            return lower(evaluate(configured[0], Call(call.tool, call.arguments), HostContext()))
        except Exception as error:
            for frame, line in traceback.walk_tb(error.__traceback__):
                print(f"at {frame.f_code.co_name} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})")
            return lower(deny("policy_failed", f"{type(error).__name__}: {error}"))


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
