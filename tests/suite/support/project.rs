//! A developer's machine: a home directory and a project, with hooks run as agents run them.

use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use lockgate_runtime::DataDir;
use serde_json::{Value, json};

use super::{Output, compile_cache, lockgate, merged};

/// Dropping it removes the private server's files, and so stops it.
pub struct Project {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub dir: PathBuf,
    conversation: AtomicU32,
    /// The hook looks for bubblewrap here.
    path: OsString,
}

impl Project {
    /// On a machine without bubblewrap. Its private server shares the suite's compiled policies.
    pub fn new() -> Self {
        let project = Self::first_use();
        let state = DataDir::open(&project.home.join(".local/state/lockgate")).unwrap();
        fs::create_dir_all(compile_cache()).unwrap();
        std::os::unix::fs::symlink(compile_cache(), state.cache()).unwrap();
        project
    }

    /// The same, with nothing of Lockgate's in the home directory.
    pub fn first_use() -> Self {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().canonicalize().unwrap();
        let (home, dir) = (real.join("home"), real.join("it's a shop"));
        for dir in [&home, &dir.join(".git"), &dir.join("src")] {
            fs::create_dir_all(dir).unwrap();
        }
        Self { _root: root, home, dir, conversation: 0.into(), path: "/nowhere".into() }
    }

    /// A real repository, with this machine's programs.
    pub fn with_programs() -> Self {
        let mut project = Self::new();
        project.path = std::env::var_os("PATH").unwrap();
        fs::write(
            project.home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n",
        )
        .unwrap();
        project.shell("git init -q -b main").exits(0);
        project
    }

    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn bash(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/bash");
        command.args(["-c", script]).env_clear().current_dir(&self.dir);
        command.env("HOME", &self.home).env("PATH", &self.path);
        command
    }

    /// Runs a command as the user would, with no gate.
    pub fn shell(&self, script: &str) -> Output {
        Output::of(&mut self.bash(script), "")
    }

    /// What Claude Code's hook answers to a command, and the command that it then has Claude Code run.
    pub fn gated(&self, command: &str) -> (String, String) {
        // A first call may have to compile, which a busy machine does not do within the default deadline.
        let output =
            self.hook(&["claude-code", "--deadline=120"], "Bash", json!({"command": command}));
        let changed = output.changed_input()["command"].as_str().map(Into::into);
        (output.permission(), changed.unwrap_or(command.into()))
    }

    /// The command that runs this one confined, which the hook must allow.
    #[track_caller]
    pub fn confined(&self, command: &str) -> String {
        let (permission, changed) = self.gated(command);
        assert!(permission == "allow" && changed != command, "{command}: {permission}");
        changed
    }

    /// Runs a command as Claude Code would, once the hook has given the `expected` answer.
    #[track_caller]
    pub fn as_agent(&self, expected: &str, command: &str) -> Output {
        let (permission, changed) = self.gated(command);
        assert_eq!(permission, expected, "{command}");
        self.shell(&changed)
    }

    pub fn lockgate(&self, args: &[&str]) -> Command {
        let mut command = lockgate(args);
        command.current_dir(&self.dir).env("HOME", &self.home).env("PATH", &self.path);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.lockgate(args), "")
    }

    pub fn start_new_conversation(&self) {
        self.conversation.fetch_add(1, Ordering::SeqCst);
    }

    pub fn event(&self, tool: &str, arguments: Value, more: Value) -> String {
        let conversation = format!("c{}", self.conversation.load(Ordering::SeqCst));
        let event = json!({"session_id": conversation, "cwd": self.dir, "tool_use_id": "call 1",
            "tool_name": tool, "tool_input": arguments});
        merged(event, more).to_string()
    }

    /// `args` start with the agent.
    pub fn hook(&self, args: &[&str], tool: &str, arguments: Value) -> Output {
        Output::of(self.lockgate(&["hook"]).args(args), self.event(tool, arguments, json!({})))
    }
}

impl Output {
    /// The arguments that a hook gives in place of the agent's, or null.
    pub fn changed_input(&self) -> Value {
        let reply = self.json_lines().pop().unwrap_or_default();
        let places = [
            "/hookSpecificOutput/updatedInput",
            "/hookSpecificOutput/tool_input",
            "/modifiedArgs",
            "/updated_input",
        ];
        places.iter().find_map(|place| reply.pointer(place)).cloned().unwrap_or_default()
    }

    /// What an agent would make of a hook's output.
    #[track_caller]
    pub fn permission(&self) -> String {
        if self.code == 2 && !self.stderr.trim().is_empty() {
            return "blocked".into();
        }
        assert_eq!(self.code, 0, "{self:?}");
        let Some(reply) = self.json_lines().pop() else { return "silent".into() };
        let places = [
            &reply["hookSpecificOutput"]["permissionDecision"],
            &reply["permissionDecision"],
            &reply["decision"],
            &reply["permission"],
        ];
        places.iter().find_map(|word| word.as_str()).unwrap().into()
    }
}
