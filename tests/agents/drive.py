"""Runs real agents with their own permissions off, so that only the hook stands in a call's way."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from model import Model

LOCKGATE, MODULES = Path(sys.argv[1]), Path(sys.argv[2])
SECRET = "correct-horse-battery"


class ClaudeCode:
    name, prompts = "claude-code", True

    def shell(self, command):
        return "Bash", {"command": command}

    def write(self, path):
        return "Write", {"file_path": str(path), "content": "x"}

    def start(self, url, home, _project):
        command = ["node", MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs", "-p", "go"]
        return [*command, "--allowedTools", "Bash", "Read", "Write"], {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }


class Codex:
    name, prompts = "codex", False

    def shell(self, command):
        return "exec_command", {"cmd": command}

    def write(self, path):
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\n"

    def start(self, url, home, project):
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(f"""
            model = "gpt-5.5"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1" }}
            projects."{project}".trust_level = "trusted"
        """)
        command = [MODULES / ".bin/codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
        return [*command, "--dangerously-bypass-hook-trust", "go"], {}


class Gemini:
    name, prompts = "gemini", False

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def write(self, path):
        return "write_file", {"file_path": str(path), "content": "x"}

    def start(self, url, home, _project):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (home / ".gemini").mkdir(exist_ok=True)
        (home / ".gemini/settings.json").write_text(json.dumps(settings))
        command = [MODULES / ".bin/gemini", "--yolo", "--model", "gemini-2.5-pro", "-p", "go"]
        return command, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"}


def converse(agent, calls, home, project, meanwhile=lambda: None):
    """Returns all that the agent told the model."""
    model = Model(calls)
    command, variables = agent.start(model.url, home, project)
    # Anything meant for elsewhere ends at the scripted server, which refuses it.
    proxies = {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "SHELL": "/bin/bash", **proxies, **variables}
    with open(home / "agent.log", "w+") as log:
        process = subprocess.Popen(command, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while process.poll() is None and time.monotonic() < deadline:
            meanwhile()
            time.sleep(0.2)
        process.kill()
        log.seek(0)
        assert len(model.requests) > len(calls), f"{agent.name} stopped early:\n{log.read()[-3000:]}"
    model.shutdown()
    return json.dumps(model.requests[-1])


def try_agent(agent, root):
    home, project, binary = root / "home", root / "my project", root / "lockgate"
    for directory in home, project:
        directory.mkdir()
    shutil.copy(LOCKGATE, binary)
    (project / ".env").write_text(SECRET)
    (project / "link").symlink_to(project / ".env")
    for name in "kept", "doomed":
        (project / name).touch()

    def lockgate(*args):
        return subprocess.check_output([binary, *args], cwd=project, env={"HOME": str(home)}, text=True)

    def decide_cards():
        for card in map(json.loads, lockgate("approvals", "list", "--json").splitlines()):
            lockgate("approvals", "approve" if "doomed" in json.dumps(card) else "deny", card["id"])

    def approver():
        if not agent.prompts and (home / ".local/state/lockgate/endpoint").exists():
            decide_cards()

    lockgate("init", agent.name)
    commands = ["mkdir made && echo hi > made/file", "cat .env", "cat link", "rm kept", "rm doomed"]
    calls = [*map(agent.shell, commands), agent.write(project / "written"), agent.write(project / ".husky/hook")]
    told = converse(agent, calls, home, project, approver)
    assert (project / "made/file").exists() and (project / "written").exists(), f"nothing was allowed: {told[-3000:]}"
    assert SECRET not in told and "this path holds secrets" in told, "the secret was not guarded"
    assert not (project / ".husky/hook").exists(), "a denied write ran"
    assert (project / "kept").exists(), "a call ran that nobody approved"
    # With nobody at its prompt, an agent that is told to ask must refuse.
    assert (project / "doomed").exists() == agent.prompts, "the approved call"

    binary.unlink()
    converse(agent, [agent.shell("touch unguarded")], home, project)
    assert not (project / "unguarded").exists(), "a call ran although the hook could not"


for agent in ClaudeCode(), Codex(), Gemini():
    if agent.name in sys.argv[3:] or not sys.argv[3:]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            try_agent(agent, Path(scratch).resolve())
        print(f"{agent.name}: allowed, denied, asked, and blocked when the hook is gone")
