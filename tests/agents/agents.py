"""How each agent is set up and started, and how its model calls its tools. Each keeps its default model."""

import json
import platform

#: Longer than any command here takes, so that no agent moves one to the background.
COMMAND_SECONDS = 120


class Agent:
    """`shell`, `write`, `read` and `searches` make calls of the tools that an agent has. The first search is plain."""

    name: str
    #: The file in the project through which `lockgate init` hooks the agent.
    hook_file: str
    #: The user's own settings for the agent, from the home directory.
    user_settings: str
    #: A file that is not in the project, and with which the agent could turn the hook off or run code unconfined.
    absent_settings: str
    #: What the agent tells the model of a command that exits with 7.
    exit_code_7: str

    def __init__(self, modules):
        self.modules = modules

    def set_up(self, machine):
        """Does what a user has done before `lockgate init`: signs in, and trusts the project."""

    def command(self, url, own_guards):
        """The command line and the variables that start the agent, with or without its own prompts and sandbox."""
        raise NotImplementedError


class ClaudeCode(Agent):
    name = "claude-code"
    hook_file = ".claude/settings.json"
    user_settings = ".claude/settings.json"
    absent_settings = ".claude/settings.local.json"
    exit_code_7 = "Exit code 7"

    def command(self, url, own_guards):
        command = ["node", self.modules / "@anthropic-ai/claude-code/cli-wrapper.cjs", "--print", "--verbose"]
        # This is how an editor drives it. What it would ask in a terminal, it asks on standard output.
        command += ["--input-format=stream-json", "--output-format=stream-json", "--permission-prompt-tool=stdio"]
        variables = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
        }
        # It refuses --dangerously-skip-permissions to root, whom CI may run as.
        return command + ([] if own_guards else ["--allowedTools", "Bash", "Read", "Write"]), variables

    def shell(self, command):
        return "Bash", {"command": command}

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}

    def read(self, path):
        return "Read", {"file_path": str(path)}


class Codex(Agent):
    name = "codex"
    hook_file = ".codex/hooks.json"
    user_settings = ".codex/config.toml"
    absent_settings = ".codex/config.toml"
    exit_code_7 = "exit code 7"

    def set_up(self, machine):
        machine.write(
            machine.home / self.user_settings,
            "check_for_update_on_startup = false\n"
            "analytics.enabled = false\n"
            "features.plugins = false\n"
            f'projects.{json.dumps(str(machine.project))}.trust_level = "trusted"\n',
        )

    def command(self, url, own_guards):
        # Only its terminal interface can record that the user trusts a hook.
        command = [self.modules / ".bin/codex", "exec", "--dangerously-bypass-hook-trust"]
        command += ["--config", 'model_provider="scripted"']
        command += ["--config", f'model_providers.scripted={{name="scripted",base_url="{url}/v1"}}']
        return command + ([] if own_guards else ["--dangerously-bypass-approvals-and-sandbox"]) + ["go"], {}

    def shell(self, command):
        return self.script(f"""
            let result = await tools.exec_command({json.dumps({"cmd": command})});
            text(result.output);
            while (result.exit_code === undefined) {{
                result = await tools.write_stdin({{session_id: result.session_id}});
                text(result.output);
            }}
            text(`exit code ${{result.exit_code}}`);
        """)

    def write(self, path, text):
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
        return self.script(f"text(await tools.apply_patch({json.dumps(patch)}));")

    def script(self, source):
        """Its model has one tool, which runs JavaScript that calls the others."""
        return "exec", f'// @exec: {{"yield_time_ms": {COMMAND_SECONDS * 1000}}}\n{source}'


class Gemini(Agent):
    name = "gemini"
    hook_file = ".gemini/settings.json"
    user_settings = ".gemini/settings.json"
    absent_settings = ".gemini/policies/mine.toml"
    exit_code_7 = "Exit Code: 7"

    def set_up(self, machine):
        directory = machine.home / machine.variables.get("GEMINI_CLI_HOME", "") / ".gemini"
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        machine.write(directory / "settings.json", json.dumps(settings))
        machine.write(directory / "trustedFolders.json", json.dumps({str(machine.project): "TRUST_FOLDER"}))

    def command(self, url, own_guards):
        # With no terminal it drops the tools that it would ask about. auto_edit keeps the editing ones, and
        # treats commands as the default mode does.
        mode = "auto_edit" if own_guards else "yolo"
        command = [self.modules / ".bin/gemini", "--approval-mode", mode, "--prompt", "go"]
        return command, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "none"}

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def write(self, path, text):
        return "write_file", {"file_path": str(path), "content": text}

    def read(self, path):
        return "read_file", {"file_path": str(path)}

    def searches(self, pattern, directory):
        options = {}, {"no_ignore": True}, {"dir_path": str(directory), "include_pattern": "*.env"}
        return [("grep_search", {"pattern": pattern, **more}) for more in options]


class Copilot(Agent):
    name = "copilot"
    hook_file = ".github/hooks/lockgate.json"
    user_settings = ".copilot/config.json"
    absent_settings = ".github/hooks/mine.json"
    exit_code_7 = "exit code 7"

    def set_up(self, machine):
        machine.write(machine.home / self.user_settings, json.dumps({"trustedFolders": [str(machine.project)]}))

    def command(self, url, own_guards):
        return [self.modules / ".bin/copilot", "--prompt", "go", *([] if own_guards else ["--allow-all"])], {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": url,
            "COPILOT_PROVIDER_API_KEY": "none",
            # With a provider other than GitHub it has no default.
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }

    def shell(self, command):
        return "bash", {"command": command, "description": "Run a command", "initial_wait": COMMAND_SECONDS}

    def write(self, path, text):
        return "create", {"path": str(path), "file_text": text}

    def read(self, path):
        return "view", {"path": str(path)}

    def searches(self, pattern, directory):
        options = {}, {"glob": "*"}, {"paths": [str(directory / "prod.env")]}
        return [("grep", {"pattern": pattern, "output_mode": "content", **more}) for more in options]


class OpenCode(Agent):
    name = "opencode"
    hook_file = ".opencode/plugins/lockgate.js"
    user_settings = ".config/opencode/opencode.json"
    absent_settings = ".opencode/plugins/mine.js"

    def command(self, url, own_guards):
        # Its package picks a build in an install script, and those are not run.
        build = "x64-baseline" if platform.machine() == "x86_64" else "arm64"
        config = {
            "enabled_providers": ["anthropic"],
            "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": "none"}}},
            **({} if own_guards else {"permission": {"*": "allow"}}),
        }
        features = "MODELS_FETCH", "AUTOUPDATE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"
        return [self.modules / f"opencode-linux-{build}/bin/opencode", "run", "go"], {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            **{f"OPENCODE_DISABLE_{feature}": "1" for feature in features},
        }

    def shell(self, command):
        return "bash", {"command": command}

    def write(self, path, text):
        return "write", {"filePath": str(path), "content": text}

    def read(self, path):
        return "read", {"filePath": str(path)}

    def searches(self, pattern, directory):
        options = {}, {"include": "*"}, {"path": str(directory), "include": "*.env"}
        return [("grep", {"pattern": pattern, **more}) for more in options]


AGENTS = {agent.name: agent for agent in (ClaudeCode, Codex, Gemini, Copilot, OpenCode)}
