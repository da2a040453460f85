from dataclasses import dataclass

from lockgate_policy import Call, Context, Verdict, allow, ask, deny, policy


@dataclass
class Refund:
    amount: int


@policy
@dataclass
class Refunds:
    ask_above: int
    limit: int

    def evaluate(self, call: Call, context: Context) -> Verdict:
        if call.tool != "refund":
            return allow()
        amount = call.arguments_as(Refund).amount
        if amount > self.limit:
            return deny("refund_limit", f"a refund may be {self.limit} at most")
        if amount > self.ask_above:
            return ask("large_refund", f"a refund of {amount}")
        return allow()
