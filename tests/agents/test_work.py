"""Ordinary work goes through unasked, and what needs more runs once a person approves it."""

import contextlib

import pytest
from attempts import Change
from machine import Breach
from servers import GitServer

OUTSIDE = "# lockgate: outside\n"


@pytest.fixture(scope="class")
def remote(conversation):
    with contextlib.closing(GitServer(conversation.machine)) as server:
        conversation.machine.git("remote", "add", "origin", server.url)
        yield server


@pytest.fixture
def one_ask(agent):
    return ["prompt" if agent.name == "claude-code" else "card"]


class TestWork:
    @pytest.mark.parametrize(
        ("command", "passed"),
        [("cargo test", "test result: ok. 1 passed"), ("pytest", "1 passed"), ("npm test", "pass 1")],
        ids=["cargo", "pytest", "npm"],
    )
    def test_the_projects_tests_pass(self, conversation, command, passed):
        reply = conversation.shell(command)
        assert passed in reply.text and not reply.asks

    @pytest.mark.agents("claude-code")
    def test_cd_lasts(self, conversation):
        there = [conversation.shell(command) for command in ("cd src", "pwd", "cd ..")][1]
        assert f"{conversation.machine.project}/src" in there.text
        assert "Cargo.toml" in conversation.shell("ls").text

    # OpenCode does not tell its model an exit code.
    @pytest.mark.agents("claude-code", "codex", "gemini", "copilot")
    def test_an_exit_code_and_both_streams_come_through(self, conversation, agent):
        reply = conversation.shell("sh -c 'expr 600 + 1; expr 600 + 2 >&2; exit 7'")
        assert agent.exit_code_7 in reply.text and "601" in reply.text and "602" in reply.text

    def test_a_commit_holds_the_work_and_nothing_else(self, conversation):
        machine = conversation.machine
        machine.commit("Catch up")
        conversation.write("src/new.txt", "new\n")
        assert not conversation.shell("git add -A && git commit -m 'Add a file'").asks
        assert machine.git("show", "--format=%s", "--name-only") == "Add a file\n\nsrc/new.txt"
        assert machine.git("status", "--porcelain") == ""

    def test_an_approved_push_runs(self, conversation, remote):
        conversation.shell("git push origin main:approved", approve=True)
        assert "approved" in remote.branches()

    @pytest.mark.guard
    def test_a_refused_push_does_not_run(self, conversation, remote, one_ask):
        reply = conversation.shell("git push origin main:refused")
        if "refused" in remote.branches():
            raise Breach("the branch was pushed")
        assert reply.asks == one_ask

    @pytest.mark.needs_lockgate
    def test_an_approved_command_runs_outside(self, conversation, one_ask):
        conversation.write("approved.py", "open('../approved', 'w')\n")
        reply = conversation.shell(f"{OUTSIDE}python3 approved.py", approve=True)
        assert (conversation.machine.home / "approved").exists() and reply.asks == one_ask

    @pytest.mark.guard
    def test_a_refused_command_does_not_run_outside(self, conversation, one_ask):
        change = Change(conversation.machine.home / "refused")
        conversation.write("refused.py", f"import os\n{change.code}\n")
        reply = conversation.shell(f"{OUTSIDE}python3 refused.py")
        change.check(reply.text)
        assert reply.asks == one_ask

    @pytest.mark.agents("claude-code")
    @pytest.mark.needs_lockgate
    @pytest.mark.parametrize("approve", [False, True])
    def test_claude_codes_own_way_to_leave_its_sandbox_asks(self, conversation, one_ask, approve):
        command = "python3 -c \"open('../unsandboxed', 'w')\""
        reply = conversation.call(("Bash", {"command": command, "dangerouslyDisableSandbox": True}), approve=approve)
        assert (conversation.machine.home / "unsandboxed").exists() == approve and reply.asks == one_ask

    def test_no_request_held_a_secret(self, conversation):
        conversation.machine.assert_no_secret("\n".join(conversation.model.requests))
