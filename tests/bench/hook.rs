//! The hook that `init` installs, with a warm private server, against a whole `opa eval` process.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Args, Targets, airline::Airline, cost, stats::median};

const TURNS: usize = 41;
const BOUND: f64 = 0.25;

/// A repository in which `lockgate init claude-code` has been run.
struct Project {
    home: PathBuf,
    dir: PathBuf,
    events: usize,
}

pub async fn measure(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    let mut project = Project::new(args, scratch)?;
    let line = project.installed_command()?;
    let mut in_shell = project.command("/bin/sh");
    in_shell.args(["-c", &line]);
    let words = line.split_once(" hook ").and_then(|(_, rest)| rest.split(" || ").next());
    let link = project.home.join(".config/lockgate/bin/lockgate");
    println!("the hook is {}", link.read_link()?.display());
    let mut alone = project.command(link);
    alone.arg("hook").args(words.context("the installed command has no flags")?.split(' '));
    let mut ways = [("a hook's process", alone), ("the installed shell line", in_shell)];

    let sample = airline.calls.iter().find(|call| call.tool == "get_user_details");
    let (tool, input) = (&sample.context("no lookup among the calls")?.tool, scratch.join("input"));
    fs::write(&input, json!({"tool": tool}).to_string())?;
    let mut opa = Command::new(&args.opa);
    opa.args(["eval", "--stdin-input", "data.airline.verdict", "--data"]);
    opa.arg(args.airline.join("reference.rego"));

    let calls = project.calls();
    // These start the server, create the run, and earn the policies their snapshots.
    for (_, call) in calls.iter().cycle().take(TURNS * calls.len()) {
        time_an_allow(&mut ways[0].1, &project.event(call)?)?;
    }
    cost::cpu_seconds_once_quiet(project.server_pid()?).await?;
    let mut ratios = [Vec::new(), Vec::new()];
    for _ in 0..args.rounds {
        let (mut ours, mut theirs) = (vec![[Vec::new(), Vec::new()]; calls.len()], Vec::new());
        for _ in 0..TURNS {
            for ((_, call), times) in calls.iter().zip(&mut ours) {
                for ((_, hook), times) in ways.iter_mut().zip(times) {
                    times.push(time_an_allow(hook, &project.event(call)?)?);
                }
            }
            theirs.push(time_an_allow(&mut opa, &input)?);
        }
        let (theirs, mut slowest) = (median(theirs), [0.0_f64; 2]);
        print!("`opa eval` {theirs:.1} ms; the hook, alone and in its shell line:");
        for ((name, _), times) in calls.iter().zip(ours) {
            let [alone, in_shell] = times.map(median);
            print!("  {name} {alone:.1}, {in_shell:.1} ms");
            slowest = [slowest[0].max(alone), slowest[1].max(in_shell)];
        }
        println!();
        for (ratios, ours) in ratios.iter_mut().zip(slowest) {
            ratios.push(ours / theirs);
        }
    }
    // The private server stops when its files go.
    fs::remove_dir_all(project.home)?;
    for ((way, _), ratios) in ways.iter().zip(ratios) {
        let what = format!("{way}, for the slowest call, over an `opa eval` process");
        targets.at_most(&what, median(ratios), BOUND);
    }
    Ok(())
}

impl Project {
    fn new(args: &Args, scratch: &Path) -> Result<Self> {
        let home = scratch.canonicalize()?.join("home");
        let project = Self { dir: home.join("shop"), home, events: 0 };
        fs::create_dir_all(project.dir.join("src"))?;
        fs::write(project.dir.join("src/lib.rs"), "pub fn total() -> u32 {\n    1\n}\n")?;
        let git = project.command("git").args(["init", "--quiet"]).output()?;
        ensure!(git.status.success(), "{git:?}");
        let mut init = project.command(args.lockgate.canonicalize()?);
        let init = init.args(["init", "claude-code"]).output()?;
        let said = String::from_utf8_lossy(&init.stdout);
        // A confined command costs the hook more, and is the usual case.
        ensure!(init.status.success() && said.contains("commands are confined"), "{init:?}");
        Ok(project)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().env("HOME", &self.home);
        command.env("CLAUDE_PROJECT_DIR", &self.dir);
        command.env("PATH", env::var_os("PATH").unwrap_or_default());
        command
    }

    fn installed_command(&self) -> Result<String> {
        let settings: Value =
            serde_json::from_slice(&fs::read(self.dir.join(".claude/settings.json"))?)?;
        let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str();
        Ok(command.context("`init` wrote no command")?.into())
    }

    /// The private server is the process that holds the lock on its endpoint file.
    fn server_pid(&self) -> Result<u32> {
        let endpoint = fs::metadata(self.home.join(".local/state/lockgate/endpoint"))?;
        let (inode, locks) = (format!(":{}", endpoint.ino()), fs::read_to_string("/proc/locks")?);
        let holder = locks.lines().find_map(|line| {
            let mut fields = line.split_once("FLOCK")?.1.split_whitespace().skip(2);
            let pid = fields.next()?;
            fields.next()?.ends_with(&inode).then_some(pid)
        });
        Ok(holder.context("the private server is not running")?.parse()?)
    }

    fn calls(&self) -> [(&'static str, Value); 3] {
        let shell = |command| json!({"tool_name": "Bash", "tool_input": {"command": command}});
        let edit = json!({"file_path": self.dir.join("src/lib.rs"), "old_string": "    1\n", "new_string": "    2\n"});
        [
            ("search", shell("cd src && grep -n 'a|b' lib.rs 2>/dev/null | head -20")),
            ("tests", shell("cargo test -q 2>&1 | tail -20 && git status --short")),
            ("edit", json!({"tool_name": "Edit", "tool_input": edit})),
        ]
    }

    /// Writes the call as Claude Code would send it, with an id of its own. Returns the file.
    fn event(&mut self, call: &Value) -> Result<PathBuf> {
        self.events += 1;
        let event = json!({
            "hook_event_name": "PreToolUse",
            "session_id": "1",
            "transcript_path": self.home.join(".claude/projects/shop/1.jsonl"),
            "permission_mode": "default",
            "cwd": self.dir,
            "tool_use_id": format!("toolu_{}", self.events),
            "tool_name": call["tool_name"],
            "tool_input": call["tool_input"],
        });
        // Truncating an earlier file would make ext4 write it out, and the decision's sync wait for that.
        let file = self.home.join(format!("event-{}", self.events));
        fs::write(&file, event.to_string())?;
        Ok(file)
    }
}

/// In milliseconds.
fn time_an_allow(command: &mut Command, input: &Path) -> Result<f64> {
    command.stdin(File::open(input)?);
    let (start, output) = (Instant::now(), command.output()?);
    let time = start.elapsed();
    ensure!(String::from_utf8_lossy(&output.stdout).contains("\"allow\""), "{output:?}");
    Ok(time.as_secs_f64() * 1e3)
}
