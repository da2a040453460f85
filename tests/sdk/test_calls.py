"""Gating a call, and waiting for its card."""

import signal

from contract import LONG_MS, Contract, refund
from proxy import rewrite


class Calls(Contract):
    def test_each_verdict_is_a_value(self) -> None:
        for amount, verdict, code in [
            (200, "allow", "allowed"),
            (201, "require_approval", "large_refund"),
            (501, "deny", "daily_limit"),
        ]:
            call = refund(amount)
            decision = self.do("decide", call).value
            self.assertEqual((decision["verdict"], decision["reason"]["code"]), (verdict, code))
            self.assertEqual(self.ledger()[decision["seq"] - 1]["tool_call_id"], call["tool_call_id"])

    def test_an_id_with_other_content_is_a_conflict(self) -> None:
        self.do("decide", refund(1, tool_call_id="same"))
        outcome = self.do("decide", refund(2, tool_call_id="same"))
        self.assertEqual((outcome.error, outcome.kind), ("Problem", "conflict"))

    def test_unknown_fields_and_values_are_tolerated(self) -> None:
        self.proxy.inject("calls", rewrite(source="oracle", evaluation={"type": "novel"}, novelty=[{"a": 1}]))
        decision = self.do("decide", refund(1)).value
        self.assertEqual((decision["verdict"], decision["source"]), ("allow", "oracle"))


class Cards(Contract):
    def test_a_wait_ends_with_the_approval(self) -> None:
        runner = self.start("decide", refund(300), wait_ms=LONG_MS)
        self.decide_card("approve")
        decision = runner.finish().value
        self.assertEqual((decision["verdict"], decision["approval_id"]), ("allow", self.card()))

    def test_a_denier_gives_the_reason(self) -> None:
        runner = self.start("wrap", refund(300), wait_ms=LONG_MS)
        self.decide_card("deny", message="not today")
        outcome = runner.finish()
        self.assert_never_ran(outcome, "Denied")
        self.assertEqual(outcome.message, "Permission to use refund has been denied. not today")

    def test_a_call_that_outlasts_its_wait_can_be_taken_up_again(self) -> None:
        call = refund(300)
        outcome = self.do("execute", call, wait_ms=200)
        self.assert_never_ran(outcome, "Pending")
        self.assertEqual(outcome.decision["approval_id"], self.card())
        self.decide_card("approve")
        self.assert_ran_once(self.do("execute", call), call)

    def test_the_timeout_is_on_top_of_the_wait(self) -> None:
        decision = self.do("decide", refund(300), wait_ms=1500, timeout_ms=1400, retry_for_ms=0).value
        self.assertEqual(decision["verdict"], "require_approval")

    def test_an_ask_that_is_handed_over_is_not_waited_for(self) -> None:
        self.create_run(bundle="tool-permissions", permission_policy={"type": "always_ask"}, hand_over=True)
        decision = self.do("decide", refund(1, hand_over=True), wait_ms=LONG_MS).value
        self.assertEqual((decision["verdict"], decision.get("approval_id")), ("require_approval", None))

    def test_a_wait_survives_a_stop_and_a_crash(self) -> None:
        call = refund(300)
        runner = self.start("execute", call, wait_ms=LONG_MS)
        self.card()
        for end in (self.server.stop, self.server.kill):
            end()
            self.server.start()
        self.decide_card("approve")
        self.assert_ran_once(runner.finish(), call)
        self.assertEqual(len({exchange.body for exchange in self.proxy.seen("executions")}), 1)
        self.assertEqual(len(self.ledger("approval.requested")), 1)

    def test_a_wait_can_be_cancelled(self) -> None:
        runner = self.start("wrap", refund(300), wait_ms=LONG_MS)
        self.card()
        runner.process.send_signal(signal.SIGINT)
        self.assert_never_ran(runner.finish(), "Cancelled")
        self.assertEqual(len(self.proxy.seen("executions")), 1)
