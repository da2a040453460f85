//! A command that the gate has let through, and how it is to run. The agent gets only its name.

use std::{
    env, fs,
    io::ErrorKind,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::confinement::{At, Error, Layout, RUN_SUBCOMMAND, Result, state};

/// Long enough for a prompt that is left open over a weekend.
const LIFETIME: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Confined,
    /// Confined, but with the machine's network.
    Online,
    /// Not confined, but with none of the programs that a confined command could have planted.
    Trusted,
    Outside,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub command: String,
    pub level: Level,
    pub layout: Layout,
}

impl Ticket {
    /// Returns its name, which is good for one use.
    pub fn issue(&self, tickets: &Path) -> Result<String> {
        fs::create_dir_all(tickets).at(tickets)?;
        state::sweep_if_due(tickets, LIFETIME);
        let name = format!("{:016x}", rand::random::<u64>());
        let path = tickets.join(&name);
        fs::write(&path, serde_json::to_vec(self).at(&path)?).at(&path)?;
        Ok(name)
    }

    /// Where the caller may leave shell functions and aliases for the command.
    pub fn functions_file(tickets: &Path, name: &str) -> PathBuf {
        tickets.join(format!("{name}.functions"))
    }

    /// Where a confined command's last directory is left, if the caller has made the file.
    pub fn directory_file(tickets: &Path, name: &str) -> PathBuf {
        tickets.join(format!("{name}.directory"))
    }

    /// Runs the command and returns its exit code. The process must have one thread, and is left
    /// in other namespaces.
    pub fn redeem(tickets: &Path, name: &str) -> Result<u8> {
        if !name.chars().all(|c| c.is_ascii_hexdigit()) {
            return Err(Error::NoTicket);
        }
        let path = tickets.join(name);
        let bytes = match fs::read(&path).and_then(|bytes| fs::remove_file(&path).map(|()| bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Err(Error::NoTicket),
            read => read.at(&path)?,
        };
        let ticket: Self = serde_json::from_slice(&bytes).at(&path)?;
        let functions = Self::functions_file(tickets, name);
        let outcome = match ticket.level {
            Level::Trusted | Level::Outside => {
                drop(fs::remove_file(&functions));
                ticket.run_outside()
            }
            #[cfg(target_os = "linux")]
            _ => crate::confinement::linux::run(
                &ticket,
                &functions,
                &Self::directory_file(tickets, name),
            ),
            #[cfg(not(target_os = "linux"))]
            _ => Err(Error::Unavailable("commands are confined only on Linux".into())),
        };
        drop(fs::remove_file(functions));
        outcome
    }

    /// Fails, with the reason, unless `program` can confine a command in this layout.
    pub fn probe(layout: &Layout, program: &Path, tickets: &Path) -> Result<()> {
        let command =
            "test -w . || { echo 'a confined command cannot write in the workspace' >&2; exit 1; }";
        Self::try_command(command, layout, program, tickets)
    }

    /// Runs a confined command in the workspace. It fails with the first line that it reports.
    pub fn try_command(
        command: &str,
        layout: &Layout,
        program: &Path,
        tickets: &Path,
    ) -> Result<()> {
        let workspace = layout.workspace();
        if layout.home().unwrap_or("/".as_ref()).starts_with(workspace) {
            return Err(Error::Unavailable("the workspace holds the whole home directory".into()));
        }
        let ticket =
            Self { command: command.into(), level: Level::Confined, layout: layout.clone() };
        let name = ticket.issue(tickets)?;
        let mut trial = Command::new(program);
        trial
            .arg(RUN_SUBCOMMAND)
            .arg(tickets)
            .arg(name)
            .current_dir(workspace)
            .stdin(Stdio::null());
        let output = trial.output().at(program)?;
        if output.status.success() {
            return Ok(());
        }
        let report = String::from_utf8_lossy(&output.stderr);
        let why = report.lines().next().unwrap_or("a trial command failed");
        Err(Error::Unavailable(why.trim_start_matches("Lockgate: ").into()))
    }

    fn run_outside(&self) -> Result<u8> {
        let shell = self.shell();
        let mut command = Command::new(&shell);
        command.arg("-c").arg(&self.command);
        if self.level == Level::Trusted {
            // Hooks run the project's files, and a planted submodule would bring a config of its own.
            let settings = "'core.hooksPath=/dev/null' 'core.fsmonitor=false' 'fetch.recurseSubmodules=false' 'submodule.recurse=false' 'diff.ignoreSubmodules=all' 'safe.bareRepository=explicit'";
            command.env("PATH", self.layout.trusted_path()).env("GIT_CONFIG_PARAMETERS", settings);
        }
        Err(command.exec()).at(shell)
    }

    /// The shell that the agent would have used, if it speaks bash.
    pub(crate) fn shell(&self) -> PathBuf {
        let parent = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
        let named = [parent.ok(), env::var_os("SHELL").map(Into::into)];
        let is_usable = |shell: &PathBuf| {
            (shell.ends_with("bash") || shell.ends_with("zsh"))
                && shell.is_file()
                && !self.layout.is_writable(shell)
        };
        let found = named.into_iter().flatten().find(is_usable);
        found.or_else(|| self.layout.trusted_program("bash")).unwrap_or("/bin/sh".into())
    }
}
