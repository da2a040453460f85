//! A stdio server that runs beside the agent, and whether it still has the tools that were frozen.

mod gateway;
mod watchdog;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use lockgate_gate::Name;
use lockgate_mcp::{Fault, Listing, Upstream};
use tokio::{
    process::{Child, Command},
    sync::Mutex,
};

use self::watchdog::Watchdog;
pub use self::{
    gateway::{RemoteRun, SandboxGateway},
    watchdog::run_watchdog,
};

/// How to start a server.
#[derive(Clone, Default)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("the server `{command}` failed: {why}")]
pub struct ServerFailed {
    command: String,
    why: String,
}

pub struct Process {
    upstream: Arc<Upstream>,
    child: Child,
    watchdog: Watchdog,
}

pub struct Sandbox {
    name: Name,
    prefix: String,
    frozen: Listing,
    launch: Launch,
    process: Mutex<Option<Process>>,
    /// It stays, even if the server changes back.
    drift: OnceLock<String>,
}

impl Launch {
    /// Starts the server, and lists its tools.
    pub async fn list(&self) -> Result<(Listing, Process), ServerFailed> {
        let failed = |why: String| ServerFailed { command: self.command.join(" "), why };
        let process = self.start().await.map_err(|fault| failed(fault.cause))?;
        let tools = process.upstream.list().await.map_err(|fault| failed(fault.cause))?;
        Ok((Listing::new(tools).map_err(failed)?, process))
    }

    async fn start(&self) -> Result<Process, Fault> {
        match self.spawn(true).await {
            Err(_) => self.spawn(false).await,
            started => started,
        }
    }

    async fn spawn(&self, probe: bool) -> Result<Process, Fault> {
        let (program, arguments) =
            self.command.split_first().ok_or_else(|| Fault::new("it has no command"))?;
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os()
            .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LOCKGATE_"))
        {
            command.env_remove(name);
        }
        if let Some(dir) = &self.cwd {
            command.current_dir(dir);
        }
        command
            .args(arguments)
            .envs(&self.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A launcher such as `npm run` leaves its server running when it is killed alone.
            .process_group(0)
            .kill_on_drop(true);
        let unwatched = |error| Fault::new(format!("its watchdog cannot start: {error}"));
        let mut watchdog = Watchdog::start().map_err(unwatched)?;
        let mut child = command.spawn().map_err(Fault::new)?;
        watchdog.watch(&child).await.map_err(unwatched)?;
        let (output, input) = child
            .stdout
            .take()
            .zip(child.stdin.take())
            .ok_or_else(|| Fault::new("it has no pipes"))?;
        let upstream = Arc::new(Upstream::over_pipes(output, input, probe).await?);
        Ok(Process { upstream, child, watchdog })
    }
}

impl Process {
    fn is_running(&mut self) -> bool {
        !self.upstream.is_closed() && matches!(self.child.try_wait(), Ok(None))
    }

    /// Closes its input, which asks it to leave, and kills it if it does not.
    pub async fn stop(mut self) {
        drop(self.upstream);
        // Until the child has been waited for, the watchdog would take it for running.
        let reaped = async {
            drop(self.child.wait().await);
            std::future::pending().await
        };
        tokio::select! {
            () = self.watchdog.end_server() => {}
            () = reaped => {}
        }
    }
}

impl Sandbox {
    pub fn new(
        name: Name,
        prefix: String,
        frozen: Listing,
        launch: Launch,
        process: Option<Process>,
    ) -> Self {
        Self { name, prefix, frozen, launch, process: process.into(), drift: OnceLock::new() }
    }

    /// Its own name for one of the run's tools, if it has that tool.
    pub fn own_name<'a>(&self, tool: &'a str) -> Option<&'a str> {
        tool.strip_prefix(&self.prefix).filter(|name| self.frozen.has(name))
    }

    /// What its relative paths start from, unless it says otherwise.
    pub fn directory(&self) -> Option<PathBuf> {
        std::path::absolute(self.launch.cwd.as_deref().unwrap_or(".".as_ref())).ok()
    }

    pub fn drift(&self) -> Option<&String> {
        self.drift.get()
    }

    /// The server, started again if it has exited, once its tools have been held against the frozen ones.
    pub async fn checked(&self, age_max: Duration) -> Result<Arc<Upstream>, Fault> {
        let mut slot = self.process.lock().await;
        let process = match slot.take_if(Process::is_running) {
            Some(running) => slot.insert(running),
            None => slot.insert(self.launch.start().await.map_err(Fault::unsent)?),
        };
        let change = process.upstream.drift_from(&self.frozen, age_max, |_| {}).await;
        if let Some(change) = change.map_err(Fault::unsent)? {
            self.drift.get_or_init(|| format!("`{}` {change}", self.name));
        }
        Ok(Arc::clone(&process.upstream))
    }

    pub async fn stop(&self) {
        if let Some(process) = self.process.try_lock().ok().and_then(|mut slot| slot.take()) {
            process.stop().await;
        }
    }
}
