//! `lockgate-hook`, the small program that answers in `lockgate`'s place.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use lockgate_files::quoted;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Output, Project, assert_mentions};

/// Both programs, in a directory where a test may replace them.
struct Installed {
    project: Project,
    _dir: TempDir,
    main: PathBuf,
    hook: PathBuf,
}

impl Installed {
    fn new() -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let real = dir.path().canonicalize().unwrap();
        let (main, hook) = (real.join("lockgate"), real.join("lockgate-hook"));
        fs::hard_link(env!("CARGO_BIN_EXE_lockgate"), &main).unwrap();
        fs::hard_link(env!("CARGO_BIN_EXE_lockgate-hook"), &hook).unwrap();
        Self { project: Project::new(), _dir: dir, main, hook }
    }

    fn run(&self, program: &Path, arguments: &str) -> Output {
        self.project.shell(&format!("{} {arguments}", quoted(program.to_str().unwrap())))
    }

    fn init(&self) -> String {
        self.run(&self.main, "init claude-code").exits(0)
    }

    fn link(&self) -> PathBuf {
        self.project.home.join(".config/lockgate/bin/lockgate")
    }

    /// Through the command that `init` wrote.
    fn ask(&self, conversation: &str, tool: &str, input: Value) -> Output {
        let settings = fs::read(self.project.dir.join(".claude/settings.json")).unwrap();
        let settings: Value = serde_json::from_slice(&settings).unwrap();
        let line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
        let event = self.project.event(tool, input, json!({"session_id": conversation}));
        Output::of(&mut self.project.bash(line), event)
    }

    fn list(&self, conversation: &str) -> Output {
        self.ask(conversation, "Bash", json!({"command": "ls"}))
    }
}

/// Puts a script there that gives another build's id.
fn replace_with_another_build(program: &Path) {
    fs::remove_file(program).unwrap();
    fs::write(program, "#!/bin/sh\necho 0.1.0+other\n").unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn init_links_the_small_program_which_guards_both_and_passes_other_commands_on() {
    let installed = Installed::new();
    installed.init();
    assert_eq!(installed.link().read_link().unwrap(), installed.hook);
    assert_eq!(installed.list("1").permission(), "allow");
    for program in [&installed.main, &installed.hook] {
        let write = json!({"file_path": program, "content": ""});
        assert_eq!(installed.ask("1", "Write", write).permission(), "deny", "{program:?}");
    }
    assert_mentions(installed.run(&installed.link(), "--help").exits(0), "approvals");
    assert_mentions(installed.run(&installed.link(), "hook nobody").exits(2), "invalid value");
}

#[test]
fn the_small_program_starts_no_conversation_without_its_own_builds_lockgate() {
    let installed = Installed::new();
    installed.init();
    replace_with_another_build(&installed.main);
    assert_mentions(installed.list("1").exits(2), "lockgate is from another build; install");
    fs::remove_file(&installed.main).unwrap();
    assert_mentions(installed.list("2").exits(2), installed.main.to_str().unwrap());
    assert_mentions(installed.run(&installed.hook, "status").exits(2), "cannot start");
}

#[test]
fn init_links_lockgate_itself_and_says_why_if_the_small_program_cannot_be_used() {
    let installed = Installed::new();
    installed.init();
    replace_with_another_build(&installed.hook);
    assert_mentions(installed.run(&installed.main, "status").exits(1), "did not put the call");
    assert_mentions(installed.init(), "lockgate-hook is from another build");
    assert_eq!(installed.link().read_link().unwrap(), installed.main);

    fs::remove_file(&installed.hook).unwrap();
    assert_mentions(installed.init(), "Each call will take a few milliseconds more");
    assert_eq!(installed.list("1").permission(), "allow");
    let planted = json!({"file_path": installed.hook, "content": ""});
    assert_eq!(installed.ask("1", "Write", planted).permission(), "deny");
}
