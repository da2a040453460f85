"""Drives the runner that LOCKGATE_RUNNER names: a thin program over one client.

A runner reads one order, as JSON, from its input. It prints a line of JSON each time its tool runs (`ran`) or an event
comes (`event`), and last the operation's `value`, or its `error`. SIGINT cancels the operation. On SIGUSR2 it merges the
order's `tamper` into the arguments that it passed.
"""

import json
import os
import queue
import shlex
import subprocess
import threading
from dataclasses import dataclass
from typing import Any

PATIENCE_SECONDS = 30


@dataclass
class Outcome:
    ran: list[Any]
    events: list[Any]
    value: Any = None
    error: str | None = None
    message: str = ""
    kind: str | None = None
    decision: Any = None
    causes: Any = None


class Runner:
    def __init__(self, order: dict[str, Any]) -> None:
        command = shlex.split(os.environ["LOCKGATE_RUNNER"])
        direct = os.environ | {"NO_PROXY": "*"}
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=direct)
        self._lines: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._seen: list[dict[str, Any]] = []
        threading.Thread(target=self._read, daemon=True).start()
        assert self.process.stdin
        with self.process.stdin as stdin:
            json.dump(order, stdin)

    def until(self, *keys: str) -> dict[str, Any]:
        """Reads on to a line that has one of the keys."""
        while line := self._lines.get(timeout=PATIENCE_SECONDS):
            self._seen.append(line)
            if line.keys() & keys:
                return line
        raise AssertionError(f"the runner ended with none of {keys}, after {self._seen}")

    def finish(self) -> Outcome:
        last = self.until("value", "error")
        assert self.process.wait(PATIENCE_SECONDS) == 0
        ran, events = ([line[key] for line in self._seen if key in line] for key in ("ran", "event"))
        return Outcome(ran, events, **last)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _read(self) -> None:
        assert self.process.stdout
        with self.process.stdout as stdout:
            for line in stdout:
                self._lines.put(json.loads(line))
        self._lines.put(None)
