"""What only the Python client has: signatures, and asyncio."""

import asyncio
import inspect
from decimal import Decimal
from typing import assert_type

import lockgate
from contract import Contract
from server import eventually

# More than the threads of an event loop's pool, on any machine.
MANY_CARDS = 33


def find_order(order: str, *, verbose: bool = False) -> list[str]:
    """Look up an order."""
    return [order] * (1 + verbose)


class Wrap(Contract):
    def setUp(self) -> None:
        super().setUp()
        self.gate = lockgate.Run(self.proxy.url, self.run_id, self.token)

    def test_a_wrapper_looks_and_is_called_like_its_function(self) -> None:
        gated = self.gate.wrap("find_order", find_order)
        self.assertEqual(
            (inspect.signature(gated), gated.__doc__), (inspect.signature(find_order), "Look up an order.")
        )
        self.assertEqual(assert_type(gated("A-1", verbose=True), list[str] | str), ["A-1", "A-1"])

    def test_what_the_gate_cannot_be_shown_is_refused_before_any_request(self) -> None:
        self.assertRaises(TypeError, self.gate.wrap, "find_order", lambda *orders: orders)
        gated = self.gate.wrap("find_order", find_order)
        self.assertRaises(TypeError, gated, "A-1", "surplus")
        self.assertRaises(TypeError, gated, b"A-1")
        self.assertRaises(ValueError, gated, float("nan"))
        self.assertRaises(ValueError, gated, Decimal("Infinity"))
        self.assertEqual(self.proxy.seen("executions"), [])

    def test_a_decimal_reaches_the_gate_and_the_tool_with_all_its_digits(self) -> None:
        def look(order: str, prices: list[dict[str, Decimal]]) -> list[dict[str, Decimal]]:
            return prices

        prices = [{"net": Decimal("12345678901234567890.10"), "tax": Decimal("-1E-7")}]
        self.assertEqual(repr(self.gate.wrap("find_order", look)("A-1", prices)), repr(prices))
        self.gate.decide({"tool_call_id": "c", "tool": "find_order", "arguments": {"order": "A-1", "prices": prices}})
        for request in self.proxy.seen("executions")[0], self.proxy.seen("calls")[0]:
            self.assertIn(b'"prices":[{"net":12345678901234567890.10,"tax":-1E-7}]', request.body)

    def test_a_coroutine_cannot_escape_a_plain_wrapper(self) -> None:
        self.assertRaises(TypeError, self.gate.wrap("find_order", lambda order: asyncio.sleep(0)), "A-1")
        self.assertEqual([event["outcome"] for event in self.ledger("tool.brokered")], ["failed"])

    def test_waiting_cards_hold_up_no_other_call(self) -> None:
        async def refund(customer: str, amount: int) -> int:
            return amount

        async def scenario() -> None:
            gated = self.gate.wrap("refund", refund)
            waiting = [asyncio.create_task(gated(f"waiter-{n}", 300)) for n in range(MANY_CARDS)]
            await asyncio.to_thread(eventually, lambda: len(self.ledger("approval.requested")) == MANY_CARDS)
            self.assertEqual(assert_type(await gated("passer-by", 1), int | str), 1)
            self.assertFalse(any(task.done() for task in waiting))

        asyncio.run(scenario())
