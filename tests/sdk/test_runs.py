"""Creating and ending a run. Creation is not idempotent, so it is retried only where it surely did nothing."""

import time

from contract import TOOLS, Contract, refund
from proxy import answer, lose_answer, problem
from server import ADMIN_TOKEN

NEW_RUN = {"bundle": "refunds", "tools": TOOLS}


class Runs(Contract):
    def test_a_run_is_created_with_its_zero_and_false_values(self) -> None:
        budget = {"max_calls": 0, "max_cost": 2**53 - 1}
        created = self.do("create_run", NEW_RUN | {"budget": budget, "evidence": False}, token=ADMIN_TOKEN).value
        frozen = self.server.request(f"/v1/runs/{created['id']}")
        self.assertEqual(({cap: frozen["budget"][cap] for cap in budget}, frozen["evidence"]), (budget, False))
        decision = self.do("decide", refund(1), run=created["id"], token=created["token"]).value
        self.assertEqual((decision["verdict"], decision["source"]), ("deny", "budget"))

    def test_a_refusal_is_a_problem_and_is_not_retried(self) -> None:
        for token, kind in [("wrong", "unauthenticated"), (self.token, "forbidden")]:
            outcome = self.do("create_run", NEW_RUN, token=token)
            self.assertEqual((outcome.error, outcome.kind), ("Problem", kind))
        self.assertEqual(len(self.proxy.seen("runs")), 2)

    def test_creation_is_not_retried_if_it_may_have_happened(self) -> None:
        faults = [
            (lose_answer, "Unavailable"),
            (problem(503, "unavailable"), "Problem"),
            (answer(504, b""), "Unavailable"),
        ]
        for tries, (fault, error) in enumerate(faults, 1):
            self.proxy.inject("runs", fault)
            self.assertEqual(self.do("create_run", NEW_RUN, token=ADMIN_TOKEN).error, error)
            self.assertEqual(len(self.proxy.seen("runs")), tries)

    def test_creation_is_retried_after_a_refused_connection_and_a_429(self) -> None:
        self.proxy = self.closed_proxy()
        self.proxy.inject("runs", problem(429, "too-many"))
        runner = self.start("create_run", NEW_RUN, token=ADMIN_TOKEN)
        time.sleep(0.7)
        self.proxy.listen()
        self.assertRegex(runner.finish().value["id"], "^run_")
        self.assertEqual(len(self.proxy.seen("runs")), 2)

    def test_an_ended_run_runs_nothing(self) -> None:
        self.proxy.inject("end", lose_answer)
        self.assertIsNone(self.do("end_run", {}, token=ADMIN_TOKEN).error)
        outcome = self.do("wrap", refund(1))
        self.assert_never_ran(outcome, "Denied")
        self.assertEqual(outcome.decision["reason"]["code"], "run_ended")
