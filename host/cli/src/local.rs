//! The private server that `hook` and `mcp` start on demand: one for each user, on loopback.

use std::{
    fs::{self, File, TryLockError},
    io::{Read, Write},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use lockgate_runtime::DataDir;

use crate::{
    client::Client,
    serve::{self, Listener},
    settings::{LogFormat, Settings},
};

/// Holds the server's URL. The server keeps it locked, so that a stale port is never trusted.
const ENDPOINT: &str = "endpoint";
/// Holds the time at which the server's program was built.
const BUILT: &str = "server.built";
const LOG: &str = "server.log";
const START_PATIENCE: Duration = Duration::from_secs(15);
/// Longer than a card waits.
const IDLE_MAX: Duration = Duration::from_secs(30 * 60);

/// This user's state: the server's data directory, and the hooks' tokens.
pub struct Local {
    pub dir: PathBuf,
}

impl Local {
    pub fn of_user() -> Result<Self> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let base = named
            .filter(|dir| dir.is_absolute())
            .or_else(|| Some(lockgate_files::home_dir()?.join(".local/state")));
        Ok(Self {
            dir: base.context("there is no home directory to keep state in")?.join("lockgate"),
        })
    }

    /// Where the hook leaves each command that it has let through.
    pub fn tickets(&self) -> PathBuf {
        self.dir.join("tickets")
    }

    pub fn was_used(&self) -> bool {
        self.dir.join(ENDPOINT).exists()
    }

    pub fn admin(&self) -> Result<Client> {
        Client::new(&self.url()?, &DataDir::open(&self.dir)?.admin_token()?)
    }

    /// Starts the server unless it is running. One that an older program started is replaced.
    pub fn url(&self) -> Result<String> {
        let start = Instant::now();
        while let Some(url) = self.running() {
            let built =
                lockgate_files::read_text(&self.dir.join(BUILT)).ok().and_then(|t| t.parse().ok());
            if built >= Some(build_time()) && has_database(&self.dir) {
                return Ok(url);
            }
            // It stops once it finds that it has long been idle.
            File::open(self.dir.join(ENDPOINT))?.set_modified(UNIX_EPOCH)?;
            ensure!(
                start.elapsed() < START_PATIENCE,
                "the local server is out of date or has lost its database, and has not stopped"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        let (mut child, start) =
            (self.spawn().context("cannot start a local server")?, Instant::now());
        while start.elapsed() < START_PATIENCE {
            // One that finds another ahead of it leaves with success.
            let has_failed = child.try_wait()?.is_some_and(|status| !status.success());
            match self.running() {
                Some(url) => return Ok(url),
                None if has_failed => break,
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        bail!("the local server did not start; see {}", self.dir.join(LOG).display())
    }

    fn running(&self) -> Option<String> {
        let (mut endpoint, mut url) = (File::open(self.dir.join(ENDPOINT)).ok()?, String::new());
        matches!(endpoint.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
        endpoint.read_to_string(&mut url).ok()?;
        // Tells the server that it is in use.
        endpoint.set_modified(SystemTime::now()).ok()?;
        url.strip_suffix('\n').map(Into::into)
    }

    fn spawn(&self) -> Result<std::process::Child> {
        DataDir::open(&self.dir)?;
        let mut command = Command::new(std::env::current_exe()?);
        // It outlives the project whose hook started it, so it takes none of its variables.
        command.arg("local-server").arg(&self.dir).current_dir(&self.dir).env_clear();
        let log = File::options().create(true).append(true).open(self.dir.join(LOG))?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        command.process_group(0);
        Ok(command.spawn()?)
    }
}

/// Zero if the program's file has been replaced since it started.
fn build_time() -> i64 {
    std::env::current_exe().and_then(fs::metadata).map_or(0, |program| program.mtime())
}

fn has_database(dir: &Path) -> bool {
    DataDir::open(dir).is_ok_and(|data| data.database_file().exists())
}

/// Serves until no hook has called for a while, or its database or the endpoint's file is removed.
pub async fn serve(dir: &Path) -> Result<()> {
    let mut endpoint = File::options().create(true).append(true).open(dir.join(ENDPOINT))?;
    // A hook that looks for a server holds the lock for a moment, and so does one that is stopping.
    let start = Instant::now();
    while endpoint.try_lock().is_err() {
        if start.elapsed() > Duration::from_secs(5) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(7)).await;
    }
    endpoint.set_len(0)?;
    fs::write(dir.join(BUILT), build_time().to_string())?;
    serve::start_logging(LogFormat::Text);
    let signal = serve::stop_signal()?;
    let listener = Listener::on_loopback("127.0.0.1:0").await?;
    let settings = Settings { data: dir.into(), ..Settings::default() };
    let gate = serve::open_gate(serve::config(&settings)?).await?;
    endpoint.write_all(format!("{}\n", listener.url).as_bytes())?;

    let is_in_use = || {
        let own = endpoint.metadata().ok().filter(|own| own.nlink() > 0);
        let used = own.and_then(|own| own.modified().ok());
        used.is_some_and(|used| used.elapsed().unwrap_or_default() < IDLE_MAX) && has_database(dir)
    };
    let idle = async {
        while is_in_use() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let stop = async {
        tokio::select! {
            () = signal => {}
            () = idle => {}
        }
        drop(endpoint.set_len(0));
    };
    lockgate_server::serve(gate, listener.socket, None, stop).await;
    Ok(())
}
