"""The Pydantic AI example, run as its reader would run it."""

import os
import subprocess
import sys

from contract import Contract
from server import ADMIN_TOKEN, REPOSITORY


class Example(Contract):
    def test_the_agent_is_allowed_approved_and_denied(self) -> None:
        command = [sys.executable, str(REPOSITORY / "examples/pydantic-ai/agent.py")]
        environment = os.environ | {"LOCKGATE_URL": self.proxy.url, "LOCKGATE_TOKEN": ADMIN_TOKEN}
        agent = self.enterContext(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True))
        self.addCleanup(agent.kill)
        assert agent.stdout
        self.path = f"/v1/runs/{agent.stdout.readline().split()[1].rstrip(';')}"
        self.decide_card("approve")
        self.assertEqual(
            agent.stdout.read().splitlines(),
            [
                "[bank] paid 40 to c-17",
                "[bank] paid 250 to c-17",
                "A-1: a kettle for 250, and postage of 40",
                "refunded 40",
                "refunded 250",
                "Permission to use refund has been denied. c-17 has 210 left today",
            ],
        )
        self.assertEqual((agent.wait(), self.ledger()[-1]["type"]), (0, "run.ended"))
