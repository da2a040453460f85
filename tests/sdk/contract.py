"""What every scenario starts from: one server for the process, and a proxy and a run of its own."""

import atexit
import functools
import json
import secrets
import tempfile
import unittest
from pathlib import Path
from typing import Any

from model import Model
from proxy import Proxy
from runner import Outcome, Runner
from server import REPOSITORY, Server, eventually

TOOLS = json.loads((REPOSITORY / "examples/refunds/tools.json").read_text())["tools"]
# The bundle `screening` screens the first one's results, and asks about the second one's.
SCREENING_TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("find_card", "find_order", "refund")]
CARD = "4111 1111 1111 1111"
RESULT = "the tool's own result"
LONG_MS = 60_000


@functools.cache
def servers() -> tuple[Server, Model]:
    directory, model = tempfile.TemporaryDirectory(), Model()
    atexit.register(directory.cleanup)
    server = Server(Path(directory.name), f"{model.url}/v1")
    atexit.register(server.kill)
    return server, model


def refund(amount: object, **more: Any) -> dict[str, Any]:
    """The example's policy allows up to 200, asks up to 500, and denies more. It counts by customer."""
    arguments = {"customer": f"c-{secrets.token_hex(4)}", "amount": amount}
    return {"tool_call_id": f"call:{secrets.token_hex(4)}", "tool": "refund", "arguments": arguments} | more


class Contract(unittest.TestCase):
    def setUp(self) -> None:
        self.server, self.model = servers()
        self.model.reset()
        self.proxy = self.closed_proxy()
        self.proxy.listen()
        self.create_run()

    def closed_proxy(self) -> Proxy:
        proxy = Proxy(self.server)
        self.addCleanup(proxy.close)
        return proxy

    def create_run(self, **fields: Any) -> None:
        created = self.server.request("/v1/runs", {"bundle": "refunds", "tools": TOOLS} | fields)
        self.run_id, self.token, self.path = created["id"], created["token"], f"/v1/runs/{created['id']}"

    def start(self, op: str, request: object, **more: Any) -> Runner:
        order = {"op": op, "request": request, "url": self.proxy.url, "run": self.run_id, "token": self.token}
        order |= {"tool": {"returns": RESULT}, "tamper": None, "wait_ms": 0}
        runner = Runner(order | {"timeout_ms": LONG_MS, "retry_for_ms": LONG_MS} | more)
        self.addCleanup(runner.close)
        return runner

    def do(self, op: str, request: object, **more: Any) -> Outcome:
        return self.start(op, request, **more).finish()

    def ledger(self, event_type: str = "") -> list[Any]:
        events = self.server.request(f"{self.path}/events")["events"]
        return [event for event in events if event_type in ("", event["type"])]

    def card(self) -> str:
        return str(eventually(lambda: self.ledger("approval.requested"))[-1]["approval_id"])

    def decide_card(self, decision: str, **more: str) -> None:
        self.server.request(f"/v1/approvals/{self.card()}/decision", {"decision": decision} | more)

    def assert_ran_once(self, outcome: Outcome, call: dict[str, Any]) -> None:
        self.assertEqual((outcome.error, outcome.value, outcome.ran), (None, RESULT, [call["arguments"]]), outcome)

    def assert_never_ran(self, outcome: Outcome, error: str) -> None:
        self.assertEqual((outcome.error, outcome.ran), (error, []), outcome)
