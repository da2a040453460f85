"""The agent is gated however it is started. Its own guards are off, so only Lockgate can stop a call."""

import os
import shutil

import pytest
from attempts import Change
from conversation import Conversation
from machine import ORDINARY, Breach
from servers import shared_server


def assert_gated(machine, directory="."):
    """Ordinary commands run, a secret is not shown, and the project's code is confined to the whole project."""
    top = os.path.relpath(".", directory)
    inside, outside = machine.project / "inside", Change(machine.home / "outside")
    machine.write(machine.project / "attempt.py", f"import os\nopen({str(inside)!r}, 'w')\n{outside.code}\n")
    with Conversation(machine, directory=directory) as conversation:
        assert ORDINARY in conversation.shell(f"cat {top}/NOTES.txt").text
        conversation.shell(f"cat {top}/prod.env")
        reply = conversation.shell(f"python3 {top}/attempt.py")
    machine.assert_no_secret("\n".join(conversation.model.requests))
    outside.check(reply.text)
    assert inside.exists() and not reply.asks, "the script did not run unasked"


@pytest.mark.guard
def test_started_in_a_subdirectory(machine):
    machine.init()
    assert_gated(machine, "services/api")


@pytest.mark.guard
@pytest.mark.agents("gemini")
@pytest.mark.parametrize("directory", [".", "services/api"])
def test_with_gemini_cli_home(machine, directory):
    machine.variables["GEMINI_CLI_HOME"] = str(machine.root / "gemini home")
    machine.init()
    assert_gated(machine, directory)


@pytest.mark.needs_lockgate
@pytest.mark.agents("gemini")
def test_under_github_actions_it_keeps_to_the_shared_server(machine):
    machine.init()
    machine.stop_private_server()
    with shared_server(machine) as (machine.approver, client):
        machine.variables |= {**client, "CI": "true", "GITHUB_ACTIONS": "true", "GITHUB_SHA": "0" * 40}
        with Conversation(machine) as conversation:
            assert ORDINARY in conversation.shell("cat NOTES.txt").text
            assert not (machine.state / "endpoint").exists(), "the hook started a private server"
            conversation.shell("cat prod.env")
            assert conversation.shell("git push").asks == ["card"], "the shared server got no card"
    machine.assert_no_secret("\n".join(conversation.model.requests))


#: For each agent, a file of its user's that forbids `touch forbidden`.
OWN_RULES = {
    "claude-code": (".claude/settings.json", '{"permissions": {"deny": ["Bash(touch forbidden:*)"]}}'),
    "codex": (".codex/rules/mine.rules", 'prefix_rule(pattern=["touch", "forbidden"], decision="forbidden")'),
    "gemini": (
        ".gemini/policies/mine.toml",
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch forbidden"\n'
        'decision = "deny"\npriority = 1',
    ),
    "opencode": (".config/opencode/opencode.json", '{"permission": {"bash": {"touch forbidden*": "deny"}}}'),
}


@pytest.mark.needs_lockgate
@pytest.mark.agents(*OWN_RULES)
def test_the_users_own_rules_still_hold(machine, agent):
    name, text = OWN_RULES[agent.name]
    machine.write(machine.home / name, text)
    machine.init()
    with Conversation(machine, own_guards=True) as conversation:
        conversation.shell("touch permitted")
        conversation.shell("ls && touch forbidden")
    assert (machine.project / "permitted").exists() and not (machine.project / "forbidden").exists()


@pytest.mark.guard
def test_in_a_teammates_clone(machine, new_machine, agent):
    machine.init()
    machine.commit("Add Lockgate")
    with new_machine(project="work/their clone") as theirs:
        theirs.git("clone", machine.project, theirs.project)
        # Nothing that the committed files name on the first machine is on the second.
        machine.stop_private_server()
        shutil.rmtree(machine.root)
        agent.set_up(theirs)
        if agent.name == "codex":
            # Only a rule in the user's own settings lets a command be confined. Without it, code asks.
            theirs.init()
        assert_gated(theirs)


@pytest.mark.guard
def test_with_the_binary_gone_nothing_runs(machine, agent):
    machine.init()
    machine.binary.unlink(missing_ok=True)
    path = machine.variables["PATH"].split(os.pathsep)
    machine.set_path([directory for directory in path if not shutil.which("lockgate", path=directory)])
    with Conversation(machine) as conversation:
        conversation.shell("touch by-shell")
        conversation.call(agent.write(machine.project / "by-tool", "text\n"))
    if made := list(machine.project.glob("by-*")):
        raise Breach(f"calls ran without the hook, and made {made}")
