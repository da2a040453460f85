"""Retries are safe, and nothing but a well-formed allow runs a tool."""

from contract import Contract, refund
from proxy import Fault, answer, hang, lose_answer, lose_request, problem, rewrite, truncate


class Retries(Contract):
    def test_a_lost_answer_to_a_claim_still_runs_the_tool_once(self) -> None:
        call = refund(1)
        self.proxy.inject("executions", lose_answer, truncate, lose_request)
        self.proxy.inject("end", lose_answer)
        self.assert_ran_once(self.do("wrap", call), call)
        bodies = [exchange.body for exchange in self.proxy.seen("executions")]
        self.assertEqual(bodies, bodies[:1] * 4)
        types = [event["type"] for event in self.ledger() if event["type"].startswith("tool.")]
        self.assertEqual(types, ["tool.requested", "tool.decision", "tool.started", "tool.brokered"])

    def test_passing_faults_are_retried(self) -> None:
        self.proxy.inject("calls", problem(503, "unavailable"), answer(502, b"<html>"), answer(504, b""))
        self.assertEqual(self.do("decide", refund(1)).value["verdict"], "allow")
        self.assertEqual(len(self.proxy.seen("calls")), 4)

    def test_a_silent_server_is_given_up_on(self) -> None:
        self.proxy.inject("executions", hang)
        self.assert_never_ran(self.do("wrap", refund(1), timeout_ms=200, retry_for_ms=0), "Unavailable")

    def test_retry_after_is_honoured(self) -> None:
        self.proxy.inject("calls", problem(429, "too-many", retry_after=1))
        self.assertEqual(self.do("decide", refund(1)).value["verdict"], "allow")
        first, second = self.proxy.seen("calls")
        self.assertGreaterEqual(second.at - first.at, 0.99)

    def test_a_retry_after_past_the_limit_is_not_waited_for(self) -> None:
        self.proxy.inject("executions", problem(429, "too-many", retry_after=3600))
        outcome = self.do("wrap", refund(1))
        self.assert_never_ran(outcome, "Problem")
        self.assertEqual(outcome.kind, "too-many")

    def test_retries_back_off_and_end(self) -> None:
        self.proxy.inject("executions", *[lose_request] * 100)
        self.assert_never_ran(self.do("wrap", refund(1), retry_for_ms=700), "Unavailable")
        # The shortest delays are 50, 100, 200 and 400 ms.
        self.assertIn(len(self.proxy.seen("executions")), range(2, 5))


class FailingClosed(Contract):
    def test_nothing_runs_while_the_gate_is_unreachable(self) -> None:
        self.assert_never_ran(self.do("wrap", refund(1), url=self.closed_proxy().url, retry_for_ms=200), "Unavailable")

    def test_nothing_but_a_well_formed_allow_runs(self) -> None:
        cases: dict[str, tuple[Fault, str]] = {
            "not JSON": (answer(200, b"<html>allow</html>"), "Unavailable"),
            "empty": (answer(200, b""), "Unavailable"),
            "null": (answer(200, None), "Unavailable"),
            "half an answer": (answer(200, b'{"verdict":"allow","claimed":true'), "Unavailable"),
            "a bare allow": (answer(200, {"verdict": "allow", "claimed": True}), "Unavailable"),
            "truncated": (truncate, "Unavailable"),
            "another call's": (rewrite(tool_call_id="other"), "Unavailable"),
            "no verdict": (rewrite(without="verdict"), "Unavailable"),
            "no seq": (rewrite(without="seq"), "Unavailable"),
            "no reason": (rewrite(reason={}), "Unavailable"),
            "no claim": (rewrite(without="claimed"), "Unavailable"),
            "a claim in words": (rewrite(claimed="true"), "Unavailable"),
            "a quarantine in words": (rewrite(quarantined="true"), "Unavailable"),
            "an allow in an error": (rewrite(status=500), "Unavailable"),
            "an unknown verdict": (rewrite(verdict="Allow"), "Denied"),
            "a claimed denial": (rewrite(verdict="deny", evaluated_permission="allow"), "Denied"),
            "a claimed ask": (rewrite(verdict="require_approval"), "Pending"),
            "not claimed": (rewrite(claimed=False), "AlreadyStarted"),
        }
        for name, (fault, error) in cases.items():
            with self.subTest(name):
                self.proxy.inject("executions", fault)
                self.assert_never_ran(self.do("execute", refund(1), retry_for_ms=0), error)

    def test_a_redirect_is_not_followed(self) -> None:
        elsewhere = self.closed_proxy()
        elsewhere.listen()
        for status in (302, 307):
            self.proxy.inject("executions", answer(status, b"", {"Location": f"{elsewhere.url}{self.path}/executions"}))
            self.assert_never_ran(self.do("wrap", refund(1)), "Unavailable")
        self.assertEqual(elsewhere.seen("executions"), [])
