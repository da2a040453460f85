//! A server whose power can be cut. Killing a process loses nothing that it wrote, synced or not,
//! because the system still has it. This also takes each file back to its last sync.
//!
//! The binary is the ordinary one, with power_cut.c preloaded. Only the contents of files are
//! lost: a file that was created, renamed or deleted stays so.

#![cfg(target_os = "linux")]

use std::{fs, os::unix::fs::MetadataExt, process::Command};

use tempfile::TempDir;

use super::{Output, Server, TestDatabase};

pub struct PoweredServer {
    pub server: Server,
    database: TestDatabase,
    synced_copies: TempDir,
}

impl PoweredServer {
    /// Starts a server on a new SQLite database.
    pub fn start() -> Self {
        let (database, synced_copies) = (TestDatabase::sqlite(), TempDir::new().unwrap());
        let library = synced_copies.path().join("power_cut.so");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", "-pthread", "-x", "c", "-", "-o"]).arg(&library);
        Output::of(&mut compile, include_str!("power_cut.c")).exits(0);

        let mut command = Server::command(&database);
        command.env("LD_PRELOAD", library).env("SYNCED_COPIES", synced_copies.path());
        Self { server: Server::spawn(&mut command), database, synced_copies }
    }

    /// Kills the server, and returns its data directory without the writes that were not synced.
    pub fn cut_power(self) -> TestDatabase {
        drop(self.server);
        for entry in fs::read_dir(self.database.dir()).unwrap() {
            let path = entry.unwrap().path();
            let file = path.metadata().unwrap();
            let copy = self.synced_copies.path().join(format!("{}-{}", file.dev(), file.ino()));
            let synced = if copy.exists() { fs::read(copy).unwrap() } else { Vec::new() };
            fs::write(path, synced).unwrap();
        }
        self.database
    }
}
