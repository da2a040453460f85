//! A developer's machine: a home directory and a project, with hooks run as agents run them.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
};

use serde_json::{Value, json};

use super::{Output, lockgate, merged};

/// Dropping it removes the private server's files, and so stops it.
pub struct Project {
    _root: tempfile::TempDir,
    pub home: PathBuf,
    pub dir: PathBuf,
    conversation: AtomicU32,
}

impl Project {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().canonicalize().unwrap();
        let (home, dir) = (real.join("home"), real.join("it's a shop"));
        for dir in [&home, &dir.join(".git"), &dir.join("src")] {
            fs::create_dir_all(dir).unwrap();
        }
        Self { _root: root, home, dir, conversation: 0.into() }
    }

    pub fn lockgate(&self, args: &[&str]) -> Command {
        let mut command = lockgate(args);
        command.current_dir(&self.dir).env("HOME", &self.home);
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
            &reply["decision"],
            &reply["permission"],
        ];
        places.iter().find_map(|word| word.as_str()).unwrap().into()
    }
}
