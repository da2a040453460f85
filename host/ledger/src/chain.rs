//! Numbers a run's events from 1 and chains each to the one before.

use lockgate_gate::{ApprovalId, Digest, RunId};
use serde::Deserialize;

use crate::Redacted;

/// The end of one run's chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chain {
    pub seq: u64,
    pub head: Digest,
}

/// One event as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its position in the chain, counted from 1.
    pub seq: u64,
    /// A JSON object. These exact bytes are what is hashed.
    pub body: String,
    /// SHA-256 of the previous entry's 32 hash bytes (zeros for the first), then `body`.
    pub hash: Digest,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the ledger does not verify at seq {seq}: an event is missing, moved or changed")]
pub struct BrokenChain {
    pub seq: u64,
}

/// An event as JSON, but for its place in the chain. Making this early leaves less to do under the run's lock.
#[derive(Debug)]
pub struct Rendered {
    json: serde_json::Result<String>,
    card: Option<ApprovalId>,
}

impl From<Redacted> for Rendered {
    fn from(event: Redacted) -> Self {
        Self { json: serde_json::to_string(&event.0), card: event.card().cloned() }
    }
}

impl Rendered {
    /// The card that this event opens or decides. These are the events that webhooks get.
    pub fn card(&self) -> Option<&ApprovalId> {
        self.card.as_ref()
    }
}

impl Default for Chain {
    fn default() -> Self {
        Self { seq: 0, head: Digest::from_bytes([0; 32]) }
    }
}

impl Chain {
    /// Adds an event. On an error the chain is unchanged.
    pub fn append(
        &mut self,
        run_id: &RunId,
        at_ms: u64,
        event: impl Into<Rendered>,
    ) -> serde_json::Result<Entry> {
        let (seq, json) = (self.seq + 1, event.into().json?);
        // A run's id needs no escaping, and every event has a member: its type.
        let start = format!(r#"{{"seq":{seq},"run_id":"{run_id}","at_ms":{at_ms},"#);
        Ok(self.link([&start, &json[1..]].concat()))
    }

    pub(crate) fn link(&mut self, body: String) -> Entry {
        self.seq += 1;
        self.head = Digest::of_pair(self.head.as_bytes(), body.as_bytes());
        Entry { seq: self.seq, body, hash: self.head }
    }

    /// Advances the chain past `entry`, if it has the next `seq` and the right hash.
    pub fn verify(&mut self, entry: &Entry) -> Result<(), BrokenChain> {
        let next = Self {
            seq: self.seq + 1,
            head: Digest::of_pair(self.head.as_bytes(), entry.body.as_bytes()),
        };
        if (entry.seq, entry.hash) != (next.seq, next.head) {
            return Err(BrokenChain { seq: next.seq });
        }
        *self = next;
        Ok(())
    }
}

impl Entry {
    /// The body with `hash` added as its last member: the form that readers get.
    ///
    /// The hash is of the body's exact bytes, so they are copied, and never serialized again.
    pub fn to_json(&self) -> String {
        let members = self.body.strip_suffix('}').unwrap_or(&self.body);
        format!("{members}{}", ending(self.hash))
    }

    /// The reverse of [`Entry::to_json`].
    pub fn from_json(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Link {
            seq: u64,
            hash: Digest,
        }
        let Link { seq, hash } = serde_json::from_str(text).ok()?;
        let members = text.strip_suffix(&ending(hash))?;
        Some(Self { seq, body: format!("{members}}}"), hash })
    }
}

/// The bytes that end a served event, as docs/archive-format.md specifies them.
fn ending(hash: Digest) -> String {
    format!(r#","hash":"{hash}"}}"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_entries() -> Vec<Entry> {
        let (run, mut chain) = (RunId::from_bytes([0; 16]), Chain::default());
        let event = Redacted::run_ended(&"admin".parse().unwrap(), None);
        (0..3).map(|at_ms| chain.append(&run, at_ms, event.clone()).unwrap()).collect()
    }

    fn verify(entries: &[Entry]) -> Result<(), BrokenChain> {
        let mut chain = Chain::default();
        entries.iter().try_for_each(|entry| chain.verify(entry))
    }

    #[test]
    fn the_format_is_the_documented_one() {
        let first = &three_entries()[0];
        let body = format!(
            r#"{{"seq":1,"run_id":"run_{}","at_ms":0,"type":"run.ended","by":"admin"}}"#,
            "0".repeat(32)
        );
        assert_eq!(first.body, body);
        assert_eq!(first.hash, Digest::of([&[0; 32], body.as_bytes()].concat()));
        assert_eq!(Entry::from_json(&first.to_json()).as_ref(), Some(first));
    }

    #[test]
    fn a_changed_missing_or_moved_event_breaks_the_chain() {
        let entries = three_entries();
        assert_eq!(verify(&entries), Ok(()));

        let mut changed = entries.clone();
        changed[1].body = changed[1].body.replace("admin", "other");
        let missing = [entries[0].clone(), entries[2].clone()];
        let mut renumbered = missing.clone();
        renumbered[1].seq = 2;
        for broken in [&changed[..], &missing, &renumbered] {
            assert_eq!(verify(broken), Err(BrokenChain { seq: 2 }));
        }
    }
}
