"""A wrapped tool runs once, on a recorded allow, with what the gate saw."""

import hashlib
import json
import signal

from contract import LONG_MS, RESULT, Contract, refund
from proxy import problem, rewrite


class Tools(Contract):
    def test_an_allowed_tool_runs_and_is_reported(self) -> None:
        call = refund(1)
        self.assert_ran_once(self.do("wrap", call), call)
        self.assertEqual([event["outcome"] for event in self.ledger("tool.brokered")], ["succeeded"])
        report = json.loads(self.proxy.seen("end")[0].body)
        self.assertEqual(report["result_digest"], f"sha256:{hashlib.sha256(RESULT.encode()).hexdigest()}")
        self.assertEqual(self.proxy.seen("result"), [])

    def test_each_use_of_a_wrapper_is_a_new_call(self) -> None:
        call = refund(1)
        for _ in range(2):
            self.assert_ran_once(self.do("wrap", call), call)
        self.assertEqual(len({event["tool_call_id"] for event in self.ledger("tool.started")}), 2)

    def test_a_failure_is_reported_and_raised_as_it_is(self) -> None:
        outcome = self.do("wrap", refund(1), tool={"fails": "the bank is shut"})
        self.assertEqual((outcome.error, outcome.message), ("Own", "the bank is shut"))
        self.assertEqual([event["outcome"] for event in self.ledger("tool.brokered")], ["failed"])

    def test_a_denial_says_why(self) -> None:
        call = refund(501)
        outcome = self.do("wrap", call)
        self.assert_never_ran(outcome, "Denied")
        reason = f"{call['arguments']['customer']} has 500 left today"
        self.assertEqual(outcome.message, f"Permission to use refund has been denied. {reason}")

    def test_a_replay_does_not_run_again(self) -> None:
        call = refund(1)
        self.assert_ran_once(self.do("execute", call), call)
        replay = self.do("execute", call)
        self.assert_never_ran(replay, "AlreadyStarted")
        self.assertEqual(replay.decision["execution"], "succeeded")

    def test_one_approval_runs_one_of_several_waiters(self) -> None:
        call = refund(300)
        runners = [self.start("execute", call, wait_ms=LONG_MS) for _ in range(3)]
        self.decide_card("approve")
        outcomes = [runner.finish() for runner in runners]
        self.assertCountEqual([(o.error, len(o.ran)) for o in outcomes], [(None, 1)] + [("AlreadyStarted", 0)] * 2)

    def test_arguments_changed_during_the_wait_do_not_reach_the_tool(self) -> None:
        call = refund(300)
        runner = self.start("execute", call, wait_ms=LONG_MS, tamper={"amount": 9000})
        self.card()
        runner.process.send_signal(signal.SIGUSR2)
        runner.until("tampered")
        self.decide_card("approve")
        self.assert_ran_once(runner.finish(), call)

    def test_arguments_stay_exact(self) -> None:
        odd = {"large": [2**53 + 1, -(10**30) - 1], "half": 0.5, "none": None, "text": '<é\u2028😀\\" 9007199254740993'}
        call = {"tool": "find_order", "arguments": {"order": "1"} | odd}
        self.assert_ran_once(self.do("wrap", call), call)
        self.assertEqual(json.loads(self.proxy.seen("executions")[0].body)["arguments"], call["arguments"])

    def test_no_arguments_are_an_empty_object(self) -> None:
        self.create_run(tools=[{"name": "ping", "inputSchema": {"type": "object"}}])
        self.assert_ran_once(self.do("execute", {"tool_call_id": "1", "tool": "ping"}), {"arguments": {}})

    def test_an_allow_with_unknown_fields_and_values_runs(self) -> None:
        call = refund(1)
        self.proxy.inject("executions", rewrite(source="oracle", novelty={"a": 1}))
        self.assert_ran_once(self.do("wrap", call), call)

    def test_a_result_is_kept_if_its_report_fails(self) -> None:
        call = refund(1)
        self.proxy.inject("end", problem(503, "unavailable"))
        self.assert_ran_once(self.do("wrap", call, retry_for_ms=0), call)
        self.assertEqual((len(self.proxy.seen("end")), self.ledger("tool.brokered")), (1, []))
