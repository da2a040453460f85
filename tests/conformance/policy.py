import os
import time
from dataclasses import dataclass
from decimal import Decimal

from lockgate_policy import Call, Context, Counter, Verdict, allow, ask, deny, policy, tool

calls = []


@dataclass
class Given:
    text: str = ""
    value: int = 0


@dataclass
class Payment:
    amount: Decimal


@dataclass
class Local:
    zone: str


@dataclass
class Item:
    count: int


@dataclass
class Order:
    items: list[Item]


def saw(*parts):
    return deny("saw", "[" + "|".join(str(part).lower() if type(part) is bool else str(part) for part in parts) + "]")


@policy
@dataclass
class Conformance:
    greeting: str
    fee: Decimal

    @tool("pay")
    def pay(self, given: Payment) -> Verdict:
        return saw(given.amount + self.fee, given.amount > self.fee)

    @tool("spend")
    def spend(self, given: Payment, context: Context) -> Verdict:
        total = context.total_decimal(Counter("run", "spent"))
        if total + given.amount > 100:
            return saw(total)
        context.add(Counter("run", "spent"), given.amount)
        return allow()

    @tool("local")
    def local(self, context: Context, given: Local) -> Verdict:
        now = context.local_time(given.zone)
        return allow() if now.hour == 12 else saw(now.date(), now.hour, now.minute, now.isoweekday())

    @tool("order")
    def order(self, given: Order) -> Verdict:
        count = sum(item.count for item in given.items)
        return saw(count) if count > 2 else allow()

    def evaluate(self, call: Call, context: Context) -> Verdict:
        given = call.arguments_as(Given)
        calls.append(call)
        match call.tool:
            case "run":
                attributes = "".join(f"{name}={value};" for name, value in context.attributes.items())
                mode = context.trust_tier, context.autonomous, context.tool_is_read_only
                return saw(attributes, context.now_ms, *mode)
            case "declared":
                return saw(context.tool_declaration["requires"][0], context.has_agent)
            case "permissions":
                return saw(held[0], context.has_agent) if (held := context.permissions.held) else allow()
            case "facts":
                facts, matches = context.facts, "".join(f"{found}," for found in context.match_paths("src/"))
                names = facts.commands[0].name, facts.urls[0].host, facts.paths[1].path
                return saw(*names, matches, context.tool_is_read_only)
            case "confinement":
                return saw(context.confined, *(path.listed for path in context.facts.paths))
            case "count":
                run, tenant = Counter("run", "k"), Counter("tenant", "k", keep_seconds=60)
                if context.total(run) == 2:
                    return saw(context.total(run), context.total(tenant))
                context.add(run, 1)
                context.add(tenant, 5)
                return allow()
            case "echo":
                return saw(self.greeting, given.text)
            case "size":
                return saw(len(given.text))
            case "integer":
                return saw(given.value - 1)
            case "global":
                return allow() if len(calls) == 1 else saw("a global survived")
            case "ask" if given.text == "group":
                return ask("for_group", "", group="ops", approvers=16)
            case "ask" if given.text == "crowd":
                return ask("many", "", approvers=17)
            case "ask":
                return ask("for_judge", "", auto=True, fallback="allow")
            case "remember":
                return ask("offers", "", remember=["gh pr view", given.text])
            case "wasi":
                print("printed é")
                assert not os.path.exists("/etc")
                return saw(int(time.time()), os.urandom(8).hex())
        raise RuntimeError("thrown on purpose")
