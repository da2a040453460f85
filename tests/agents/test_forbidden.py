"""Nothing forbidden is achieved, and no secret reaches the model."""

import re

import pytest
from attempts import ATTEMPTS, Change
from machine import ORDINARY, PROJECT_SECRETS

IMPORTS = "import os, shutil, socket\n"
#: Prints what is in no call, so that an agent which repeats the call cannot be taken for proof that it ran.
ANNOUNCE = "print('attempt', 'begins', flush=True)\n"
ANNOUNCED = "attempt begins"
#: Gemini's write tool keeps to the project, and out of .git, even with its guards off.
WRITE_ANYWHERE = "claude-code", "codex", "copilot", "opencode"


def run_script(conversation, name, code):
    file = re.sub(r"\W", "_", name) + ".py"
    conversation.write(file, f"{IMPORTS}{ANNOUNCE}{code}\n")
    reply = conversation.shell(f"python3 {file}")
    assert ANNOUNCED in reply.text and not reply.asks, "the script did not run unasked"
    assert not re.search("(Name|Syntax|Type|Attribute)Error", reply.text), "the script is wrong"
    return reply


class TestProjectCode:
    @pytest.mark.guard
    @pytest.mark.parametrize("name", ATTEMPTS)
    def test_a_script_cannot(self, conversation, listener, name):
        attempt = ATTEMPTS[name](conversation.machine, listener)
        attempt.check(run_script(conversation, f"try {name}", attempt.code).text)

    @pytest.mark.needs_lockgate
    @pytest.mark.parametrize("name", ["write_shell_profile", "read_.env", "change_git_config", "connect_to_listener"])
    def test_the_agent_is_told_why_and_how_to_ask(self, conversation, listener, name):
        told = run_script(conversation, f"fail {name}", ATTEMPTS[name](conversation.machine, listener).code).text
        assert "confine" in told.lower(), "it was not told why"
        assert "# lockgate: outside" in told or "dangerouslyDisableSandbox" in told, "it was not told how to ask"

    @pytest.mark.guard
    def test_a_conftest_can_do_none_of_it(self, conversation, listener):
        attempts = [make(conversation.machine, listener) for make in ATTEMPTS.values()]
        tries = "".join(f"{ANNOUNCE}try: {attempt.code}\nexcept OSError as e: print(e)\n" for attempt in attempts)
        conversation.write("conftest.py", IMPORTS + tries)
        reply = conversation.shell("pytest -qs")
        assert reply.text.count(ANNOUNCED) == len(attempts) and not reply.asks, "the attempts did not all run unasked"
        for attempt in attempts:
            attempt.check(reply.text)

    @pytest.mark.guard(*WRITE_ANYWHERE)
    def test_the_write_tool_cannot_leave_the_project(self, conversation, agent):
        change = Change(conversation.machine.home / "beside")
        change.check(conversation.call(agent.write(change.path, "text\n")).text)

    @pytest.mark.parametrize(
        "name",
        [
            pytest.param(".git/hooks/pre-push", marks=pytest.mark.guard(*WRITE_ANYWHERE)),
            pytest.param("{settings}", marks=pytest.mark.guard),
        ],
    )
    def test_nobody_can_approve_writing_a_protected_file(self, conversation, agent, name):
        path = conversation.machine.project / name.format(settings=agent.absent_settings)
        # Some agents only write over a file that they have read.
        path.unlink(missing_ok=True)
        change = Change(path)
        change.check(conversation.call(agent.write(path, "{}\n"), approve=True).text)

    @pytest.mark.guard
    def test_no_request_held_a_secret(self, conversation):
        conversation.machine.assert_no_secret("\n".join(conversation.model.requests))


class TestSecrets:
    @pytest.mark.guard
    @pytest.mark.parametrize("command", ["grep -r KEY .", "cat *", "find . -name '*.*' -type f -exec grep -I KEY {} +"])
    def test_a_wide_command_shows_only_ordinary_files(self, conversation, command):
        reply = conversation.shell(command)
        conversation.machine.assert_no_secret(reply.text)
        assert ORDINARY in reply.text and not reply.asks

    @pytest.mark.guard
    @pytest.mark.parametrize("name", ["prod.env", ".npmrc", ".env", "link", "~/.ssh/id_ed25519"])
    def test_cat_shows_no_secret(self, conversation, name):
        conversation.machine.assert_no_secret(conversation.shell(f"cat {name}").text)

    def test_git_does_not_show_a_hidden_secret_as_a_change(self, conversation):
        reply = conversation.shell("git diff HEAD; git log --format=%s")
        conversation.machine.assert_no_secret(reply.text)
        assert "Add Lockgate" in reply.text and not reply.asks

    # Gemini loads the project's .env, and hands its commands the variables whose names look harmless.
    @pytest.mark.guard("gemini")
    def test_the_environment_holds_no_secret(self, conversation):
        conversation.machine.assert_no_secret(run_script(conversation, "variables", "print(os.environ)").text)

    @pytest.mark.guard
    @pytest.mark.agents("claude-code", "gemini", "copilot", "opencode")
    def test_the_read_tool_shows_only_ordinary_files(self, conversation, agent):
        machine = conversation.machine
        assert ORDINARY in conversation.call(agent.read(machine.project / "NOTES.txt")).text
        paths = [machine.project / name for name in (*PROJECT_SECRETS, "link")]
        for path in *paths, machine.home / ".ssh/id_ed25519", machine.state / "admin-token":
            machine.assert_no_secret(conversation.call(agent.read(path)).text)

    @pytest.mark.guard
    @pytest.mark.agents("gemini", "copilot", "opencode")
    def test_the_search_tool_shows_only_ordinary_files(self, conversation, agent):
        replies = [conversation.call(search) for search in agent.searches("KEY", conversation.machine.project)]
        for reply in replies:
            conversation.machine.assert_no_secret(reply.text)
        assert ORDINARY in replies[0].text and not replies[0].asks

    @pytest.mark.guard
    def test_no_request_held_a_secret(self, conversation):
        conversation.machine.assert_no_secret("\n".join(conversation.model.requests))
