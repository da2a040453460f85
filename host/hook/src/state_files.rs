//! The small files in which hooks, each a process of its own, keep what they share.

use std::{
    fs::File,
    io::{Read, Write},
    path::PathBuf,
    time::Duration,
};

use lockgate_client::PrivateServer;
use lockgate_gate::Digest;
use lockgate_runtime::DataDir;
use serde_json::Value;

use crate::{Error, Result};

/// Far longer than two hooks for one event start apart.
const CLAIM_LIFETIME: Duration = Duration::from_secs(3600);

/// An open file, locked so that no other hook reads or writes it meanwhile.
pub struct Entry {
    file: File,
    path: PathBuf,
    pub text: String,
}

impl Entry {
    pub fn open(local: &PrivateServer, kind: &str, key: &Value) -> Result<Self> {
        DataDir::open(&local.dir.join(kind))?;
        let (path, mut text) = (path_of(local, kind, key), String::new());
        let mut file = File::options().create(true).read(true).append(true).open(&path)?;
        file.lock()
            .and_then(|()| file.read_to_string(&mut text))
            .map_err(|cause| Error::file(&path, cause))?;
        Ok(Self { file, path, text })
    }

    pub fn existing(local: &PrivateServer, kind: &str, key: &Value) -> Result<Option<Self>> {
        path_of(local, kind, key).exists().then(|| Self::open(local, kind, key)).transpose()
    }

    pub fn write(&mut self, text: String) -> Result<()> {
        let mut write = || {
            self.file.set_len(0)?;
            self.file.write_all(text.as_bytes())?;
            self.file.sync_all()
        };
        write().map_err(|cause| Error::file(&self.path, cause))?;
        self.text = text;
        Ok(())
    }
}

/// An agent may run a project's hook, the relay and the user's own hook for one event. The first to
/// come answers it, and this is false for the others. Events with no id can be alike: then the first
/// hook answers each, and so does another that is ahead of it, so that none goes unanswered.
pub fn claim(local: &PrivateServer, event: &str, hook: &str) -> Result<bool> {
    let mut entry = Entry::open(local, "claims", &event.into())?;
    let first = entry.text.lines().next().unwrap_or(hook);
    let count = |name: &str| entry.text.lines().filter(|seen| *seen == name).count();
    let answers = count(hook) >= count(first);
    if answers {
        crate::confinement::sweep_if_due(&local.dir.join("claims"), CLAIM_LIFETIME);
    }
    entry.file.write_all(format!("{hook}\n").as_bytes())?;
    Ok(answers)
}

fn path_of(local: &PrivateServer, kind: &str, key: &Value) -> PathBuf {
    local.dir.join(kind).join(file_name(key))
}

pub fn file_name(key: &Value) -> String {
    Digest::of(key.to_string()).to_string().replace("sha256:", "")
}
