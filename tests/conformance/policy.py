import os
import time
from dataclasses import dataclass
from decimal import Decimal

from lockgate_policy import (
    Call,
    Context,
    Counter,
    Result,
    ResultField,
    ResultVerdict,
    Selector,
    Verdict,
    allow,
    ask,
    deny,
    on_result,
    pass_result,
    policy,
    tool,
    use_history,
    use_selector,
    use_table,
    withhold,
)

calls: list[Call] = []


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


@dataclass
class Payee:
    status: str
    limit: Decimal


@dataclass
class Earlier:
    text: str
    amount: Decimal


@dataclass
class Case:
    text: str


@dataclass
class Bill:
    total: Decimal


def shown(*parts: object) -> str:
    return "[" + "|".join(str(part).lower() if type(part) is bool else str(part) for part in parts) + "]"


def saw(*parts: object) -> Verdict:
    return deny("saw", shown(*parts))


def places(fields: list[ResultField]) -> str:
    return "".join(f"{found.tool}.{found.field};" for found in fields)


@policy
@dataclass
class Conformance:
    greeting: str
    fee: Decimal
    pattern: str | None = None

    def __post_init__(self) -> None:
        # Only settings with a pattern opt in, so that one module also shows what forgetting does.
        if self.pattern is not None:
            use_history()
            use_table("payees")
            use_selector(Selector(pattern=self.pattern))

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

    @tool("earlier")
    def earlier(self, given: Earlier, context: Context) -> Verdict:
        found = context.history(
            tools=["fetch*"],
            outcomes=["succeeded"],
            arguments={"text": given.text},
            result={"total": given.amount},
            within_seconds=60,
            limit=1,
        )
        if not found:
            return saw("none")
        last = found.calls[0]
        total = last.result_as(Bill).total + self.fee
        return saw(found.count, len(found.calls), last.tool, last.outcome, last.at_ms, total)

    @on_result("fetch*")
    def cards(self, result: Result) -> ResultVerdict:
        result.redact(Selector(detector="card_number"), "card")
        return pass_result()

    @on_result("fetch_case")
    def case(self, given: Case, result: Result) -> ResultVerdict | None:
        match given.text:
            case "fields":
                result.redact(Selector(field="cvv"), "cvv")
                result.redact(Selector(field="notes", pattern=self.pattern), "phone")
                return pass_result()
            case "show":
                total = result.value_as(Bill).total + self.fee
                return withhold("saw", shown(total, result.failed, result.count(Selector(detector="iban"))))
            case "nothing":
                return None
        raise RuntimeError(result.value)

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
            case "row":
                if row := context.lookup("payees", given.text):
                    payee = row.value_as(Payee)
                    return saw(payee.status, payee.limit + self.fee)
                return saw("absent")
            case "small":
                row = context.lookup("payees", given.text)
                return allow() if row and row.value_as(Payee).limit < 10 else saw("large")
            case "listed":
                return saw("listed") if context.lookup("payees", given.text) else allow()
            case "reserve":
                taken, tried = Counter("run", "held"), Counter("run", "tried")
                if context.total(taken) > 0:
                    return saw(context.total(taken), context.total(tried))
                context.add(taken, 1)
                context.add(tried, 1)
                context.give_back_on_failure(taken)
                return allow()
            case "fetch_case" | "fetch_mail":
                return allow()
            case "recent":
                recent = context.history(with_results=False)
                return saw(recent.count, recent.calls[0].result is not None)
            case "secrets":
                labelled = context.history(result={"label": "secret"})
                wider = context.history(result={"label": "secret"}, or_without_fields=True)
                return saw(labelled.count, wider.count)
            case "origin":
                provenance = context.origin(given.text)
                return saw(provenance.origin, places(provenance.sources))
            case "origins":
                return saw("".join(f"{found.value}={found.origin};" for found in context.origins_in(given.text)))
            case "private":
                return saw(places(context.private_values(given.text)))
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
