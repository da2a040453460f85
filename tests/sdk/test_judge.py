"""Intent, turns and judged calls, with a scripted model."""

from typing import Any

from contract import LONG_MS, Contract, refund
from proxy import lose_answer
from server import ADMIN_TOKEN, eventually


class Judge(Contract):
    def begin(self, says: str, **run: Any) -> Any:
        """A judged run, and the turn that its first message started."""
        self.create_run(bundle="tool-permissions", permission_policy={"type": "auto"}, **run)
        self.model.says["judge"] = {"decision": says, "reason": "scripted"}
        return self.post("m1", "Refund the broken kettle.")["turn"]

    def post(self, message_id: str, text: str) -> Any:
        return self.do("post_intent", {"id": message_id, "type": "message", "text": text}, token=ADMIN_TOKEN).value

    def test_the_judge_sees_the_intent_and_the_conversation_once(self) -> None:
        self.proxy.inject("intent", lose_answer)
        self.proxy.inject("executions", lose_answer)
        turn = self.begin("allow")
        call = refund(1, turn=turn["id"], conversation=[{"role": "assistant", "content": "I found the order."}])
        self.assert_ran_once(self.do("execute", call), call)
        [asked] = self.model.asked
        self.assertEqual([asked.count(text) for text in ("Refund the broken kettle.", "I found the order.")], [1, 1])

    def test_a_judges_denial_gives_no_reason(self) -> None:
        self.begin("deny")
        outcome = self.do("wrap", refund(1))
        self.assert_never_ran(outcome, "Denied")
        self.assertEqual(outcome.message, "Permission to use refund has been denied.")
        evaluation = {"type": "auto", "evaluated_permission": {"type": "deny", "reason_code": "high_risk"}}
        self.assertEqual(
            (outcome.decision["evaluated_permission"], outcome.decision["evaluation"]), ("deny", evaluation)
        )

    def test_a_judges_ask_waits_for_a_person(self) -> None:
        self.begin("ask")
        call = refund(1)
        runner = self.start("wrap", call, wait_ms=LONG_MS)
        self.decide_card("approve")
        self.assert_ran_once(runner.finish(), call)

    def test_a_paused_call_is_pending_until_the_budget_is_raised(self) -> None:
        self.begin("allow", budget={"max_tokens": 1})
        call = refund(1)
        outcome = self.do("execute", call)
        self.assert_never_ran(outcome, "Pending")
        self.assertIsNone(outcome.decision)

        runner = self.start("execute", call, wait_ms=LONG_MS)
        eventually(lambda: self.proxy.seen("executions")[1:])
        self.server.request(f"{self.path}/budget", {"max_tokens": 1_000_000})
        self.assert_ran_once(runner.finish(), call)

    def test_an_interrupt_stops_a_call_that_is_being_judged(self) -> None:
        self.begin("allow")
        self.model.may_answer.clear()
        runner = self.start("wrap", refund(1))
        eventually(lambda: self.model.asked)
        self.assertEqual(self.do("interrupt", {}, token=ADMIN_TOKEN).value, {"threads": ["main"]})
        self.model.may_answer.set()
        outcome = runner.finish()
        self.assert_never_ran(outcome, "Denied")
        self.assertEqual(outcome.decision["reason"]["code"], "interrupted")

    def test_an_interrupt_is_not_sent_twice(self) -> None:
        self.proxy.inject("interrupt", lose_answer)
        self.assertEqual(self.do("interrupt", {"thread": "main"}, token=ADMIN_TOKEN).error, "Unavailable")

    def test_a_queued_message_starts_a_turn_that_delegates(self) -> None:
        self.begin("allow")
        queued = self.post("m2", "Then refund the toaster.")
        self.assertIsNone(queued.get("turn"))
        self.proxy.inject("turns", lose_answer)
        turn = self.do("start_turn", {"trigger": queued["seq"]}).value
        self.assertEqual((turn["thread"], turn["trigger"], turn["attempt"]), ("main", queued["seq"], 1))

        delegation = {"id": "d1", "type": "delegation", "origin": turn["id"], "thread": "child", "text": "Do it."}
        child = self.do("send_message", delegation).value["turn"]
        call = refund(1, thread="child", turn=child["id"])
        self.assert_ran_once(self.do("execute", call), call)
        self.assertIn("Then refund the toaster.", self.model.asked[0])
