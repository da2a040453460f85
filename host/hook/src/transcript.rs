//! What Codex leaves out of its hook's input, but writes in its transcript.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

/// What Codex's own sandbox would let a command do in this turn.
pub struct Permissions {
    pub writable: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
}

/// The `cwd` of a call is wherever the model chose to run it.
pub fn starting_directory(transcript: &Path) -> Option<PathBuf> {
    let line = BufReader::new(File::open(transcript).ok()?.take(1 << 20)).lines().next()?.ok()?;
    serde_json::from_str::<Value>(&line).ok()?["payload"]["cwd"].as_str().map(Into::into)
}

/// `None` if its sandbox is off.
pub fn permissions(transcript: &Path) -> Option<Permissions> {
    let text = fs::read(transcript).ok()?;
    #[derive(Deserialize)]
    struct Entry {
        r#type: String,
    }
    let is_context = |line: &&[u8]| {
        serde_json::from_slice::<Entry>(line).is_ok_and(|entry| entry.r#type == "turn_context")
    };
    let context: Value =
        serde_json::from_slice(text.rsplit(|byte| *byte == b'\n').find(is_context)?).ok()?;
    let entries = context["payload"]["permission_profile"]["file_system"]["entries"].as_array()?;
    let with = |kinds: &[&str]| {
        let chosen =
            entries.iter().filter(|entry| kinds.iter().any(|kind| entry["access"] == *kind));
        chosen.filter_map(|entry| entry["path"]["path"].as_str()).map(Into::into).collect()
    };
    Some(Permissions { writable: with(&["write"]), unreadable: with(&["none", "deny"]) })
}
