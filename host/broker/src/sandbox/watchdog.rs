//! Ends a wrapped server, and whatever launched it, once `lockgate mcp` has let go of it.
//!
//! A process that is killed cannot tidy up, so a second one does. It waits for its input to close,
//! which the kernel sees to however the first one ends.

use std::{
    fs, io,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

/// A server's input has closed by then, which asks it to leave. Each signal follows its wait.
const ESCALATION: [(Duration, Signal); 2] =
    [(Duration::from_secs(1), Signal::TERM), (Duration::from_millis(500), Signal::KILL)];
const POLL: Duration = Duration::from_millis(20);
/// Unlike the binary's path, this still works after an upgrade has replaced the file.
const OWN_BINARY: &str = "/proc/self/exe";

/// Dropping it ends the server too.
pub struct Watchdog(Child);

/// The processes that make up one server.
struct Watched {
    group: Pid,
    /// Its input and output as Linux names them, which find a server that has left the group.
    pipes: Vec<PathBuf>,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let own = Path::new(OWN_BINARY);
        let binary = if own.exists() { own.into() } else { std::env::current_exe()? };
        let mut command = Command::new(binary);
        command.arg0("lockgate").args(["mcp", "--watchdog"]).env_clear();
        // A signal to the group of `lockgate mcp` must not reach it.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    /// `server` leads a process group of its own, and still has its pipes.
    pub async fn watch(&mut self, server: &Child) -> io::Result<()> {
        let pipes = [
            server.stdin.as_ref().map(AsRawFd::as_raw_fd),
            server.stdout.as_ref().map(AsRawFd::as_raw_fd),
        ];
        let mut line = server.id().unwrap_or_default().to_string();
        for descriptor in pipes.into_iter().flatten() {
            if let Ok(pipe) = fs::read_link(format!("/proc/self/fd/{descriptor}")) {
                line += &format!(" {}", pipe.display());
            }
        }
        self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes()).await
    }

    /// Returns once the server has ended.
    pub async fn end_server(mut self) {
        // Waiting closes the watchdog's input.
        drop(self.0.wait().await);
    }
}

/// The watchdog's own process.
pub async fn run_watchdog() -> io::Result<()> {
    // A service manager signals every process of a service at once.
    let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
    let _ignored = kinds.map(signal);
    let mut line = String::new();
    tokio::io::stdin().read_to_string(&mut line).await?;
    let mut words = line.split_whitespace();
    // To `kill`, the group 1 would be every process.
    let group = words.next().and_then(|id| id.parse().ok()).filter(|id| *id > 1);
    let Some(group) = group.and_then(Pid::from_raw) else { return Ok(()) };
    let server = Watched { group, pipes: words.map(PathBuf::from).collect() };
    for (wait, signal) in ESCALATION {
        if server.ends_within(wait).await {
            return Ok(());
        }
        server.signal(signal);
    }
    server.ends_within(5 * POLL).await;
    Ok(())
}

impl Watched {
    async fn ends_within(&self, wait: Duration) -> bool {
        let start = Instant::now();
        while test_kill_process_group(self.group).is_ok() || !self.holders_of_pipes().is_empty() {
            if start.elapsed() >= wait {
                return false;
            }
            tokio::time::sleep(POLL).await;
        }
        true
    }

    /// Each may have gone meanwhile, and few of them lead a group.
    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.group, signal);
        for holder in self.holders_of_pipes() {
            if rustix::process::getpgid(Some(holder)) != Ok(self.group) {
                let _ =
                    kill_process_group(holder, signal).or_else(|_| kill_process(holder, signal));
            }
        }
    }

    /// The processes whose standard input or output is the server's.
    fn holders_of_pipes(&self) -> Vec<Pid> {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let holder = |process: fs::DirEntry| {
            let id = process.file_name().to_str()?.parse().ok().filter(|id| *id > 1)?;
            let is_ours = |name| {
                fs::read_link(process.path().join(name)).is_ok_and(|to| self.pipes.contains(&to))
            };
            Pid::from_raw(id).filter(|_| ["fd/0", "fd/1"].into_iter().any(is_ours))
        };
        processes.filter_map(holder).collect()
    }
}
