from dataclasses import dataclass
from decimal import Decimal

from lockgate_policy import Verdict, allow, ask, deny, policy, tool


@dataclass
class Refund:
    amount: Decimal


@policy
@dataclass
class Refunds:
    """A tool with no `@tool` method is denied."""

    ask_above: Decimal
    limit: Decimal

    @tool("find_order")
    def find_order(self) -> Verdict:
        return allow()

    @tool("refund")
    def refund(self, refund: Refund) -> Verdict:
        if refund.amount > self.limit:
            return deny("refund_limit", f"a refund may be {self.limit} at most")
        if refund.amount > self.ask_above:
            return ask("large_refund", f"a refund of {refund.amount}")
        return allow()
