//! A server's directory: its database, its compiled code, and the secrets that it generated.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::DirBuilderExt as _,
    path::{Path, PathBuf},
};

use lockgate_api::{Error, Result};
use lockgate_store::Location;

use crate::{identity::new_admin_token, secrets::Keyring};

/// The directory that holds a gate's database, compile cache and secrets.
pub struct DataDir(PathBuf);

impl DataDir {
    /// Creates the directory if need be, readable only by its owner.
    pub fn open(path: &Path) -> Result<Self> {
        let mut builder = fs::DirBuilder::new();
        builder.mode(0o700).recursive(true).create(path).map_err(|error| unusable(path, &error))?;
        Ok(Self(path.to_owned()))
    }

    /// The directory's SQLite database, as a location to open.
    pub fn database(&self) -> Location {
        Location::Sqlite(self.database_file())
    }

    /// The path of `lockgate.db`, which may not exist yet.
    pub fn database_file(&self) -> PathBuf {
        self.0.join("lockgate.db")
    }

    /// The directory for compiled policies.
    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    /// The path of `admin-token`, which may not exist yet.
    pub fn admin_token_file(&self) -> PathBuf {
        self.0.join("admin-token")
    }

    /// Reads the admin token, and creates one on first use.
    pub fn admin_token(&self) -> Result<String> {
        self.read_or_create_secret(&self.admin_token_file(), new_admin_token)
    }

    /// Reads the keys in `evidence.key`, and creates that file on first use.
    pub fn keyring(&self) -> Result<Keyring> {
        let file = self.0.join("evidence.key");
        Keyring::parse(
            &self.read_or_create_secret(&file, Keyring::new_key)?,
            &file.display().to_string(),
        )
    }

    fn read_or_create_secret(&self, file: &Path, make: fn() -> String) -> Result<String> {
        if !file.exists() {
            self.create(file, &make()).map_err(|error| unusable(file, &error))?;
        }
        let bytes = fs::read(file).map_err(|error| unusable(file, &error))?;
        let text = lockgate_gate::text::decode(&bytes)
            .map_err(|error| unusable(file, &io::Error::other(error)))?;
        Ok(text.trim_end().to_owned())
    }

    /// Writes the file atomically. If another server wrote it first, that one is kept.
    fn create(&self, file: &Path, secret: &str) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(draft, "{secret}")?;
        draft.as_file().sync_all()?;
        if let Err(failure) = draft.persist_noclobber(file)
            && failure.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(failure.error);
        }

        fs::File::open(&self.0)?.sync_all()?;
        Ok(())
    }
}

fn unusable(path: &Path, error: &io::Error) -> Error {
    Error::invalid(&path.display().to_string(), error)
}
