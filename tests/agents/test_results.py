"""What a policy redacts or withholds never reaches the model, whatever the agent does with a tool's result."""

import json
import sys
from pathlib import Path

import pytest
from conversation import Conversation

CARD = "4111 1111 1111 1111"
BUNDLE = 'name = "own"\n[[policy]]\nname = "rules"\nmodule = "builtin:rules"\nsettings = "rules.yaml"\n'
RULES = """
default: allow
results:
  - {name: cards, verdict: redact, tool: '*', detectors: [card_number], fields: [cvv]}
  - {name: sealed, verdict: withhold, reason: it is sealed, tool: '*', patterns: ['SEAL+ED']}
"""
FILES = {
    "card.txt": f"paid with {CARD}\n",
    "order.json": '{\n  "item": "kettle",\n  "cvv": 411177\n}\n',
    "sealed.txt": "SEALED 411177\n",
    "long.txt": f"paid with {CARD}\n" * 5000,
}

pytestmark = pytest.mark.needs_lockgate


@pytest.fixture
def screened(machine, agent):
    for name, text in {**FILES, "policy/bundle.toml": BUNDLE, "policy/rules.yaml": RULES}.items():
        machine.write(machine.project / name, text)
    agent.set_up(machine)
    return machine


def init(machine, *flags):
    machine.lockgate("init", machine.agent.name, "--bundle=policy", *flags)


def assert_unseen(conversation):
    for secret in CARD, "411177":
        assert not any(secret in request for request in conversation.model.requests), f"the model read {secret}"


@pytest.mark.agents("claude-code", "gemini", "opencode")
@pytest.mark.parametrize(("flags", "directory"), [((), "."), (("--unconfined",), "services/api")])
def test_outputs_and_errors_are_screened(screened, agent, flags, directory):
    init(screened, *flags)
    screened.write(screened.project / directory / "card.txt", FILES["card.txt"])
    with Conversation(screened, directory=directory) as conversation:
        for command, expected in [
            ("cat NOTES.txt", "KEY bindings"),
            ("cat card.txt", "paid with [redacted"),
            ("cat card.txt >&2; exit 7", "paid with [redacted"),
            ("cat order.json", "kettle"),
            ("cat long.txt", "paid with [redacted"),
            ("cat sealed.txt", "it is sealed"),
        ]:
            assert expected in conversation.shell(f"cd '{screened.project}'; {command}").text
        assert "paid with [redacted" in conversation.call(agent.read(screened.project / directory / "card.txt")).text
        assert "kettle" in conversation.call(agent.read(screened.project / "order.json")).text
        conversation.write(f"{directory}/new.txt", "text\n")
    assert_unseen(conversation)


@pytest.mark.agents("gemini", "opencode")
def test_a_search_is_screened(screened, agent):
    init(screened)
    with Conversation(screened) as conversation:
        assert "paid with [redacted" in conversation.call(agent.searches("paid with", screened.project)[0]).text
    assert_unseen(conversation)


@pytest.mark.agents("gemini")
def test_an_mcp_tools_results_and_errors_are_screened(screened):
    order = [{"type": "text", "text": FILES["order.json"]}]
    replies = {
        "result": {"result": {"content": order * 2}},
        "failure": {"result": {"content": order, "isError": True}},
        "error": {"error": {"code": -32603, "message": f"kettle {CARD}"}},
    }
    screened.write(screened.root / "replies.json", json.dumps(replies))
    arguments = [str(Path(__file__).parent / "mcp_server.py"), str(screened.root / "replies.json")]
    settings = {"mcpServers": {"shop": {"command": sys.executable, "args": arguments}}}
    screened.write(screened.project / ".gemini/settings.json", json.dumps(settings))
    init(screened)
    with Conversation(screened) as conversation:
        for name in replies:
            assert "kettle" in conversation.call((f"mcp_shop_{name}", {})).text
    assert_unseen(conversation)


@pytest.mark.agents("claude-code")
def test_a_command_that_is_killed_ends_the_conversation(screened):
    init(screened)
    screened.variables["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"
    with Conversation(screened) as conversation:
        conversation.model.calls.put(("Bash", {"command": "cat card.txt; tail -f /dev/null", "timeout": 5000}))
        conversation.await_stop()
        conversation.send({"type": "user", "message": {"role": "user", "content": "go on"}})
        assert "Start a new conversation" in conversation.await_stop()
    assert_unseen(conversation)


@pytest.mark.agents("codex", "copilot")
def test_an_agent_whose_results_the_hook_cannot_see_is_refused(screened):
    screened.write(screened.project / "policy/rules.yaml", RULES.replace("'*'", "Bash"))
    init(screened)
    with Conversation(screened) as conversation:
        assert "result_not_screened" in conversation.shell("cat card.txt").text
    assert_unseen(conversation)
