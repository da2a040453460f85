//! The private server that `hook` and `mcp` start on demand: one for each user, on loopback.

use std::{
    fs::{self, File, TryLockError},
    io::Read,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use lockgate_runtime::DataDir;

use crate::{Client, Error, Result, programs};

/// The hidden subcommand that serves a directory. The main program must have it.
pub const SUBCOMMAND: &str = "local-server";
/// Holds the server's URL. The server keeps it locked, so that a stale port is never trusted.
pub const ENDPOINT: &str = "endpoint";
/// Holds the time at which the server's program was built.
pub const BUILT: &str = "server.built";
const LOG: &str = "server.log";
const START_TIMEOUT: Duration = Duration::from_secs(15);

/// This user's state: the server's data directory, and the hooks' tokens.
pub struct PrivateServer {
    pub dir: PathBuf,
}

impl PrivateServer {
    pub fn of_user() -> Result<Self> {
        Ok(Self { dir: lockgate_files::user_state_dir().ok_or(Error::NoHome)? })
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
            // Backdating the file makes the server stop, as if it had long been idle.
            File::open(self.dir.join(ENDPOINT))?.set_modified(UNIX_EPOCH)?;
            if start.elapsed() >= START_TIMEOUT {
                return Err(Error::StaleServer);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let (mut child, start) =
            (self.spawn().map_err(|cause| Error::CannotStart(cause.into()))?, Instant::now());
        while start.elapsed() < START_TIMEOUT {
            // A server that finds another already starting exits with success.
            let has_failed = child.try_wait()?.is_some_and(|status| !status.success());
            match self.running() {
                Some(url) => return Ok(url),
                None if has_failed => break,
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        Err(Error::DidNotStart { log: self.dir.join(LOG) })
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
        let mut command = Command::new(programs::main()?);
        // It outlives the project whose hook started it, so it takes none of its variables.
        command.arg(SUBCOMMAND).arg(&self.dir).current_dir(&self.dir).env_clear();
        let log = File::options().create(true).append(true).open(self.dir.join(LOG))?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        command.process_group(0);
        Ok(command.spawn()?)
    }
}

/// When the main program was built. Zero if its file has been replaced since it started.
pub fn build_time() -> i64 {
    programs::main().and_then(fs::metadata).map_or(0, |program| program.mtime())
}

pub fn has_database(dir: &Path) -> bool {
    DataDir::open(dir).is_ok_and(|data| data.database_file().exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_counts_only_while_it_is_locked_and_written_in_full() {
        let dir = tempfile::tempdir().unwrap();
        let (server, file) = (PrivateServer { dir: dir.path().into() }, dir.path().join(ENDPOINT));
        fs::write(&file, "http://127.0.0.1:1\n").unwrap();
        assert_eq!(server.running(), None);

        let held = File::open(&file).unwrap();
        held.lock().unwrap();
        assert_eq!(server.running().as_deref(), Some("http://127.0.0.1:1"));

        fs::write(&file, "http://127.0").unwrap();
        assert_eq!(server.running(), None);
    }
}
