//! The lines of an audit archive. docs/archive-format.md is the specification.

use lockgate_gate::{Digest, Name, RunId};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{BadNote, LogKey};

pub const ARCHIVE_FORMAT: u32 = 1;
/// A log up to this size is shown whole even with one run, which proves that the run has no other history.
pub const WHOLE_LOG_ENTRIES_MAX: u64 = 100_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    Run {
        id: RunId,
    },
    /// The runs with an event at or after `from_ms`, and before `to_ms`.
    Period {
        from_ms: u64,
        to_ms: u64,
    },
    /// Only the runs that were created in such a time. Version 0.1.0 exported these.
    Range {
        from_ms: u64,
        to_ms: u64,
    },
    Tenant,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub tenant: Name,
    pub scope: Scope,
    pub evidence: bool,
    pub audit_log: bool,
}

/// Buffers the lines of an archive, and ends it with a signature over all of them.
#[derive(Default)]
pub struct ArchiveWriter {
    unsent: Vec<u8>,
    hasher: Sha256,
}

impl Scope {
    /// Whether a run is in scope by its creation alone.
    pub fn covers(&self, run: &RunId, created_at_ms: u64) -> bool {
        match self {
            Self::Run { id } => id == run,
            Self::Period { from_ms, to_ms } | Self::Range { from_ms, to_ms } => {
                (*from_ms..*to_ms).contains(&created_at_ms)
            }
            Self::Tenant => true,
        }
    }

    /// Whether a run is older than the period, so that only its later events can bring it into scope.
    pub fn starts_after(&self, created_at_ms: u64) -> bool {
        matches!(self, Self::Period { from_ms, .. } if created_at_ms < *from_ms)
    }

    /// Whether a `run.head` entry brings such a run into scope. Of an entry that gives no times, all
    /// that is known is that its events came before it was logged.
    pub fn covers_events(&self, events_at_ms: Option<[u64; 2]>, logged_at_ms: u64) -> bool {
        let [first, last] = events_at_ms.unwrap_or([0, logged_at_ms]);
        // A clock can step back between two events.
        matches!(self, Self::Period { from_ms, to_ms }
            if first.min(last) < *to_ms && first.max(last) >= *from_ms)
    }
}

impl ArchiveWriter {
    /// `payload` is JSON, on one line.
    pub fn line(&mut self, kind: &str, payload: impl AsRef<[u8]>) {
        let start = self.unsent.len();
        for part in [b"{\"", kind.as_bytes(), b"\":", payload.as_ref(), b"}\n"] {
            self.unsent.extend_from_slice(part);
        }
        self.hasher.update(&self.unsent[start..]);
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unsent)
    }

    /// Returns all that has not been taken, the seal included.
    pub fn seal(mut self, key: &LogKey) -> Result<Vec<u8>, BadNote> {
        let note = key.sign(seal_text(&self.hasher).as_bytes())?;
        self.line("seal", serde_json::Value::from(note).to_string());
        Ok(self.unsent)
    }
}

pub(crate) fn seal_text(all_before: &Sha256) -> String {
    format!("lockgate archive v1\n{}\n", Digest::from_bytes(all_before.clone().finalize().into()))
}
