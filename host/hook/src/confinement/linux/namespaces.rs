//! The process, network and IPC namespaces that a workspace's confined commands share, so that one
//! can reach a server that another started. A keeper holds them open, as their process 1.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    process::{Pid, PidfdFlags, WaitOptions, pidfd_open},
    thread::{ThreadNameSpaceType as Kinds, move_into_thread_name_spaces},
};

use super::{child_pid, inherited_file, placeholders};
use crate::confinement::{At, Error, KEEPER_SUBCOMMAND, Result, State, state, temporary};

/// Holds the keeper's process id. The keeper keeps it locked, so that a stale id is never trusted.
const KEEPER: &str = "keeper";
const READY: &str = "ready\n";
const IDLE_MAX: Duration = Duration::from_secs(300);
const TICK: Duration = Duration::from_millis(100);
const TEMPORARY_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

pub struct Namespaces(OwnedFd);

impl Namespaces {
    /// The caller holds the placeholders, which keeps the keeper from leaving.
    pub fn open(state: &State, bubblewrap: &Path) -> Result<Self> {
        let start_lock = state.lock_file("start")?;
        start_lock.lock().at(&state.0)?;
        if let Some(found) = Self::running(state)? {
            return Ok(found);
        }
        let pid = start_keeper(state, bubblewrap)?;
        fs::write(state.0.join(KEEPER), pid.to_string()).at(&state.0)?;
        Self::running(state)?
            .ok_or_else(|| Error::Unavailable("its keeper process has ended".into()))
    }

    fn running(state: &State) -> Result<Option<Self>> {
        let file = state.lock_file(KEEPER)?;
        let pid = io::read_to_string(&file).at(&state.0)?.parse().ok().and_then(Pid::from_raw);
        let process = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let is_alive = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        Ok(process.filter(|_| is_alive).map(Self))
    }

    /// After this, `/proc` belongs to the shared namespaces, and this process cannot start threads.
    pub fn enter(self, is_online: bool) -> Result<()> {
        let mut kinds =
            Kinds::USER | Kinds::MOUNT | Kinds::PROCESS_ID | Kinds::INTER_PROCESS_COMMUNICATION;
        kinds.set(Kinds::NETWORK, !is_online);
        move_into_thread_name_spaces(self.0.as_fd(), kinds)
            .at("joining the confinement's namespaces")
    }
}

fn start_keeper(state: &State, bubblewrap: &Path) -> Result<i32> {
    let (info, (reader, writer)) = (inherited_file("info")?, io::pipe().at("a pipe")?);
    let options = "--unshare-user --unshare-net --unshare-pid --unshare-ipc --as-pid-1 --new-session \
        --dev-bind / / --proc /proc --info-fd";
    // The shell leaves at once, so that an agent that kills this command's descendants spares it.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "\"$@\" &", "sh"]).arg(bubblewrap).args(options.split(' '));
    command.arg(info.as_raw_fd().to_string()).arg(env::current_exe().at("this program")?);
    command.arg(KEEPER_SUBCOMMAND).arg(&state.0).env_clear().current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(writer.try_clone().at("a pipe")?).stderr(writer);
    command.status().at("/bin/sh")?;
    drop(command);
    let mut said = String::new();
    BufReader::new(reader).read_line(&mut said).at(bubblewrap)?;
    let pid = child_pid(&info).filter(|_| said == READY);
    pid.ok_or_else(|| Error::Unavailable(format!("bubblewrap does not work here: {}", said.trim())))
}

/// Returns once no command has run for a while, or its state has been removed. Linux then ends
/// whatever is left in the namespaces.
pub fn keep_namespaces(state: &State) -> Result<()> {
    let alive = state.lock_file(KEEPER)?;
    alive.lock().at(&state.0)?;
    io::stdout().write_all(READY.as_bytes()).at("standard output")?;
    for directory in ["tmp", temporary::MARKS] {
        state::sweep(&state.0.join(directory), TEMPORARY_LIFETIME);
    }
    let mut used = Instant::now();
    while is_linked(&alive) {
        thread::sleep(TICK);
        while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
        match placeholders::remove_if_unused(state) {
            // The next command must find no keeper, rather than one that is leaving.
            Some(_unused) if used.elapsed() > IDLE_MAX => return alive.unlock().at(&state.0),
            Some(_) => {}
            None => used = Instant::now(),
        }
    }
    Ok(())
}

fn is_linked(file: &File) -> bool {
    rustix::fs::fstat(file).is_ok_and(|found| found.st_nlink > 0)
}
