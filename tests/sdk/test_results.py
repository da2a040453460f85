"""A result or an error reaches the agent only as the run's policies let it, and the run's history hears of it."""

import json

from contract import CARD, RESULT, SCREENING_TOOLS, Contract
from proxy import Fault, answer, lose_request, problem
from server import ADMIN_TOKEN

FIND_CARD, FIND_ORDER, REFUND = ({"tool": tool["name"], "arguments": {}} for tool in SCREENING_TOOLS)


class Results(Contract):
    def setUp(self) -> None:
        super().setUp()
        self.create_run(bundle="screening", tools=SCREENING_TOOLS)

    def test_a_result_is_passed_or_redacted_without_the_reader(self) -> None:
        self.assert_ran_once(self.do("wrap", FIND_CARD), FIND_CARD)
        shown = self.do("wrap", FIND_CARD, tool={"returns": json.dumps({"note": f"by {CARD}", "cvv": 4111})}).value
        self.assertRegex(json.loads(shown)["note"], r"^by \[redacted")
        self.assertNotIn("4111", shown)
        self.assertEqual(self.model.asked, [])

    def test_a_redacted_object_is_still_an_object(self) -> None:
        shown = self.do("wrap", FIND_CARD, tool={"returns": {"cards": [{"cvv": 123, "uses": 2}]}}).value
        self.assertEqual(shown, {"cards": [{"cvv": "[redacted: cards]", "uses": 2}]})

    def test_an_error_is_redacted(self) -> None:
        outcome = self.do("wrap", FIND_CARD, tool={"fails": f"declined: {CARD}"})
        self.assertEqual(outcome.error, "ToolFailed")
        self.assertIn("declined: [redacted", outcome.message)
        self.assertNotIn(CARD, repr(outcome))
        self.assertEqual([event.get("failed") for event in self.ledger("tool.screened")], [True])

    def test_a_withheld_result_or_error_is_an_error_with_the_reason(self) -> None:
        for ending in ("returns", "fails"):
            with self.subTest(ending):
                outcome = self.do("wrap", FIND_CARD, tool={ending: "SEALED"})
                self.assertEqual((outcome.error, len(outcome.ran)), ("Withheld", 1))
                self.assertIn("it is sealed", outcome.message)
                self.assertNotIn("SEALED", repr(outcome))

    def test_only_a_tool_that_says_it_did_nothing_gives_back(self) -> None:
        for call, ending, error, given_back in [
            (FIND_ORDER, "fails", "Own", 0),
            (FIND_CARD, "fails", "ToolFailed", 0),
            (FIND_ORDER, "declines", "Declined", 1),
            (FIND_CARD, "declines", "ToolFailed", 1),
        ]:
            with self.subTest(tool=call["tool"], ending=ending):
                self.create_run(bundle="screening", tools=SCREENING_TOOLS)
                outcome = self.do("wrap", call, tool={ending: "no answer"}, token=ADMIN_TOKEN)
                self.assertEqual((outcome.error, outcome.message), (error, "no answer"))
                self.assertEqual([event["outcome"] for event in self.ledger("tool.brokered")], ["failed"])
                self.assertEqual(len(self.ledger("counters.given_back")), given_back)

    def test_any_failure_to_screen_withholds(self) -> None:
        faults: dict[str, Fault] = {
            "the gate is unreachable": lose_request,
            "a problem quotes it": problem(400, "invalid", detail=CARD),
            "an answer has no verdict": answer(200, {"text": CARD, "quarantined": False}),
            "a verdict is unknown": answer(200, {"text": CARD, "quarantined": False, "verdict": "later"}),
        }
        for name, fault in faults.items():
            with self.subTest(name):
                self.proxy.inject("result", fault)
                outcome = self.do("wrap", FIND_CARD, tool={"returns": CARD}, retry_for_ms=0)
                self.assertEqual(outcome.error, "Unreadable")
                self.assertNotIn(CARD, repr(outcome))

    def test_the_history_hears_of_results_and_errors(self) -> None:
        paid = '{"status": "paid"}'
        self.assertEqual(self.do("wrap", FIND_ORDER, tool={"fails": paid}).error, "Own")
        self.assert_never_ran(self.do("wrap", REFUND), "Denied")
        self.assertEqual(self.do("wrap", FIND_ORDER, tool={"returns": paid}).value, paid)
        self.assert_ran_once(self.do("wrap", REFUND), REFUND)

    def test_a_result_that_is_only_wanted_survives_a_failure_to_send_it(self) -> None:
        self.proxy.inject("result", lose_request)
        self.assertEqual(self.do("wrap", FIND_ORDER, retry_for_ms=0).value, RESULT)
        self.assertEqual(len(self.proxy.seen("result")), 1)

    def test_a_run_with_no_such_policy_sends_no_result(self) -> None:
        self.create_run()
        self.assertEqual(self.do("wrap", {"tool": "find_order", "arguments": {"order": "A-1"}}).value, RESULT)
        self.assertEqual(self.proxy.seen("result"), [])
