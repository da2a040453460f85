"""The stream gives each event once and in order, whatever happens to its connection."""

import json
import signal

from contract import Contract, refund
from proxy import answer, cut_stream, problem
from server import ADMIN_TOKEN


class Events(Contract):
    def call(self) -> None:
        self.server.request(f"{self.path}/calls", refund(1))

    def end(self) -> None:
        self.server.request(f"{self.path}/end", {})

    def test_it_resumes_after_the_last_whole_event(self) -> None:
        for _ in range(3):
            self.call()
        self.end()
        # In the middle of the data, and then with only the closing blank line missing.
        self.proxy.inject("events", cut_stream(2, keep=40), problem(503, "unavailable"), cut_stream(1, keep=-1))
        self.assertEqual(self.do("events", {"after": 1}, token=ADMIN_TOKEN).events, self.ledger()[1:])
        self.assertEqual([exchange.path.rpartition("=")[2] for exchange in self.proxy.seen("events")], list("1334"))

    def test_it_resumes_across_a_crash(self) -> None:
        runner = self.start("events", {"after": 0}, token=ADMIN_TOKEN)
        runner.until("event")
        self.call()
        runner.until("event")
        self.server.kill()
        self.server.start()
        self.call()
        self.end()
        self.assertEqual(runner.finish().events, self.ledger())

    def test_a_runs_own_token_hears_of_its_end_and_then_reads_no_more(self) -> None:
        runner = self.start("events", {"after": 0})
        runner.until("event")
        self.end()
        self.assertEqual(runner.finish().events, self.ledger())
        self.assertEqual(self.do("events", {"after": 0}).kind, "run-ended")

    def test_repeats_comments_and_unknown_events_do_no_harm(self) -> None:
        novel, ended = {"seq": 1, "type": "novel", "large": 2**63 + 1, "text": "é"}, {"seq": 2, "type": "run.ended"}
        text = "".join(f":\r\n\r\ndata:{json.dumps(e, ensure_ascii=False)}\r\n\r\n" for e in (novel, novel, ended))
        self.proxy.inject("events", answer(200, text.encode(), {"Content-Type": "text/event-stream"}))
        self.assertEqual(self.do("events", {"after": 0}).events, [novel, ended])

    def test_it_ends_with_an_error_that_a_retry_cannot_cure(self) -> None:
        self.assertEqual(self.do("events", {"after": 0}, token="wrong").kind, "unauthenticated")
        self.proxy.inject("events", answer(200, b"<html>", {"Content-Type": "text/html"}))
        self.assertEqual(self.do("events", {"after": 0}).error, "Unavailable")
        self.assertEqual(
            self.do("events", {"after": 0}, url=self.closed_proxy().url, retry_for_ms=0).error, "Unavailable"
        )

    def test_it_can_be_cancelled(self) -> None:
        runner = self.start("events", {"after": 0})
        runner.until("event")
        runner.process.send_signal(signal.SIGINT)
        self.assertEqual(runner.finish().error, "Cancelled")
