//! On SQLite, each replica locks an empty file of its own, beside the database.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use rusqlite::{Connection, OpenFlags};
use tokio::task::spawn_blocking;

use super::Liveness;
use crate::{Result, StoreError};

pub struct Peers {
    /// With its links followed, so that every process finds the same files beside it.
    database: PathBuf,
    lock: Mutex<Option<LockFile>>,
    /// Versions can be compared only on one connection.
    observer: Arc<Mutex<Option<Connection>>>,
}

struct LockFile {
    path: PathBuf,
    _file: File,
}

impl Peers {
    pub fn of(database: &Path) -> Result<Self> {
        let database = database.canonicalize().map_err(|error| failed(database, &error))?;
        Ok(Self { database, lock: Mutex::default(), observer: Arc::default() })
    }

    pub fn hold_lock(&self, replica: &str) -> Result<()> {
        let path = self.path_of(replica);
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let locked = file.and_then(|file| file.lock().map(|()| file));
        let lock = LockFile { _file: locked.map_err(|error| failed(&path, &error))?, path };
        *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = Some(lock);
        Ok(())
    }

    pub async fn liveness(&self, replicas: &[&str]) -> Result<Vec<Liveness>> {
        let paths: Vec<_> = replicas.iter().map(|replica| self.path_of(replica)).collect();
        let ask = |path: &PathBuf| liveness_at(path).map_err(|error| failed(path, &error));
        spawn_blocking(move || paths.iter().map(ask).collect()).await?
    }

    pub async fn data_version(&self) -> Result<String> {
        let (database, observer) = (self.database.clone(), Arc::clone(&self.observer));
        spawn_blocking(move || {
            let mut observer = observer.lock().unwrap_or_else(PoisonError::into_inner);
            let open = || Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY);
            let sqlite = observer.take().map_or_else(open, Ok)?;
            let version: i64 =
                observer.insert(sqlite).query_one("PRAGMA data_version", [], |row| row.get(0))?;
            Ok(version.to_string())
        })
        .await?
    }

    pub async fn close(&self) {
        *self.lock.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let observer = Arc::clone(&self.observer);
        let close = move || *observer.lock().unwrap_or_else(PoisonError::into_inner) = None;
        drop(spawn_blocking(close).await);
    }

    fn path_of(&self, replica: &str) -> PathBuf {
        let mut path = self.database.clone().into_os_string();
        path.push(format!("-replica-{replica}"));
        path.into()
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.path));
    }
}

/// A replica is named in the database only once it has its lock, so an unlocked file is a leftover.
fn liveness_at(path: &Path) -> io::Result<Liveness> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Liveness::Dead),
        opened => opened?,
    };
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Ok(Liveness::Alive),
        Err(TryLockError::Error(error)) => Err(error),
        Ok(()) => {
            drop(fs::remove_file(path));
            Ok(Liveness::Dead)
        }
    }
}

fn failed(path: &Path, error: &io::Error) -> StoreError {
    StoreError::Failed(format!("{}: {error}", path.display()))
}
