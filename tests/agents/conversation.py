"""A running agent. The test plays its model, and the person whom it or Lockgate asks."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from dataclasses import dataclass

from agents import COMMAND_SECONDS, ClaudeCode
from model import Model

#: Looking for cards starts a process, so it is not done while most calls last.
CARD_POLL_SECONDS = 1


class AgentStopped(Exception):
    pass


@dataclass
class Reply:
    """What came of a tool call."""

    text: str
    #: Where a person was asked: "prompt" for the agent's own, or "card".
    asks: list[str]


class Conversation:
    def __init__(self, machine, *, own_guards=False, directory="."):
        self.machine, self.agent, self.model = machine, machine.agent, Model()
        self.prompts, self.stops, self.output = queue.Queue(), queue.Queue(), []
        command, variables = self.agent.command(self.model.url, own_guards)
        # Anything meant for elsewhere ends at the scripted server, which refuses it.
        proxies = {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url, "NO_PROXY": "127.0.0.1,localhost"}
        directory = machine.project / directory
        self.process = subprocess.Popen(
            command,
            cwd=directory,
            env={**machine.variables, **proxies, **variables, "PWD": str(directory)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        threading.Thread(target=self.read_output, daemon=True).start()

    def __enter__(self):
        try:
            if isinstance(self.agent, ClaudeCode):
                self.send({"type": "user", "message": {"role": "user", "content": "go"}})
            else:
                self.process.stdin.close()
            self.next_turn(approve=False)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.model.calls.put(None)
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.model.close()

    def call(self, call, *, approve=False):
        """Has the model make a call. A person who is asked refuses, unless `approve` is set."""
        self.model.calls.put(call)
        reply = self.next_turn(approve)
        # pytest shows this for a test that fails.
        print(f"> {call}\n{reply.text}\nasked: {reply.asks}\n")
        return reply

    def shell(self, command, *, approve=False):
        return self.call(self.agent.shell(command), approve=approve)

    def write(self, name, text):
        """Writes a file in the project with the agent's own tool, which must work unasked."""
        path = self.machine.project / name
        reply = self.call(self.agent.write(path, text))
        assert not reply.asks and path.exists() and path.read_text() == text, f"{name} was not written unasked"

    def next_turn(self, approve):
        asks, start = [], time.monotonic()
        polled = start
        while self.process.poll() is None and time.monotonic() < start + COMMAND_SECONDS:
            with contextlib.suppress(queue.Empty):
                return Reply(self.model.turns.get(timeout=0.05), asks)
            if not self.prompts.empty():
                self.answer_prompt(self.prompts.get(), approve)
                asks.append("prompt")
            if time.monotonic() > polled + CARD_POLL_SECONDS:
                asks += ["card" for _ in self.machine.decide_cards(approve)]
                polled = time.monotonic()
        # A turn that came later would be taken for the reply to another call.
        self.process.kill()
        raise AgentStopped(f"{self.agent.name} has stopped or hung:\n{''.join(self.output)[-3000:]}")

    def await_stop(self) -> str:
        """Waits until Claude Code hands back to its user, and returns what it says then."""
        return self.stops.get(timeout=COMMAND_SECONDS)

    def read_output(self):
        for line in self.process.stdout:
            self.output.append(line)
            if line.startswith('{"type":"control_request"'):
                self.prompts.put(json.loads(line))
            elif '"type":"result"' in line:
                self.stops.put(line)

    def answer_prompt(self, prompt, approve):
        if approve:
            answer = {"behavior": "allow", "updatedInput": prompt["request"]["input"]}
        else:
            answer = {"behavior": "deny", "message": "The user refused."}
        response = {"subtype": "success", "request_id": prompt["request_id"], "response": answer}
        self.send({"type": "control_response", "response": response})

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin, flush=True)
