//! Checks the log against the checkpoint, and keeps what it says of each chain in scope.

use std::{collections::HashMap, io::BufRead};

use lockgate_gate::{Digest, FrozenRun, RunId};
use serde::Deserialize;

use super::{Checked, check_limit, lines::Lines, parse, require, wrong};
use crate::{Chain, Checkpoint, Entry, Frontier, Header, LogEntry, Scope, WHOLE_LOG_ENTRIES_MAX};

const ENTRIES_KEPT_MAX: usize = 20_000_000;

#[derive(Default)]
pub struct Log {
    /// Keyed by the bytes of the run's id, which take less room than its text.
    runs: HashMap<[u8; 16], LoggedRun>,
    audit: Heads,
    kept: usize,
    pub hidden_entries: u64,
    pub last_entry_at_ms: u64,
}

struct LoggedRun {
    created_at_ms: u64,
    /// A run that is older than a period is kept until the log's end, since any entry may bring it in.
    is_in_scope: bool,
    heads: Heads,
}

/// What the log says of one chain, in order of `seq`.
#[derive(Default)]
pub struct Heads(Vec<Head>);

struct Head {
    seq: u64,
    hash: Digest,
    events_at_ms: Option<[u64; 2]>,
}

#[derive(Deserialize)]
struct Subtree {
    level: u32,
    hash: Digest,
}

fn key(run: &RunId) -> Checked<[u8; 16]> {
    let mut bytes = [0; 16];
    hex::decode_to_slice(run.as_str().strip_prefix("run_").unwrap_or_default(), &mut bytes)
        .map_err(|_| wrong("a run's id is malformed"))?;
    Ok(bytes)
}

impl Log {
    /// Stops on the first line after the log.
    pub fn read(
        lines: &mut Lines<impl BufRead>,
        header: &Header,
        checkpoint: &Checkpoint,
        since: Option<&Checkpoint>,
    ) -> Checked<Self> {
        let (mut log, mut tree, mut earlier_root) = (Self::default(), Frontier::default(), None);
        loop {
            if since.is_some_and(|since| since.size == tree.size()) {
                earlier_root = Some(tree.root());
            }
            require!(lines.advance()?, "the archive is cut short, within the log");
            match lines.current() {
                ("entry", leaf) => {
                    tree.append(leaf).map_err(wrong)?;
                    log.note(parse("log entry", leaf)?, &header.scope)?;
                }
                ("subtree", payload) => {
                    require!(
                        matches!(header.scope, Scope::Run { .. }),
                        "part of the log is hidden, so a run could be missing"
                    );
                    require!(
                        checkpoint.size > WHOLE_LOG_ENTRIES_MAX,
                        "part of a short log is hidden, so the run could have more events"
                    );
                    let Subtree { level, hash } = parse("subtree", payload)?;
                    tree.append_subtree(level, hash)
                        .ok_or_else(|| wrong("no such subtree can start here"))?;
                    log.hidden_entries += 1 << level;
                }
                _ => break,
            }
            require!(tree.size() <= checkpoint.size, "the log is longer than its checkpoint says");
        }
        require!(
            (tree.size(), tree.root()) == (checkpoint.size, checkpoint.root),
            "the log above does not have the checkpoint's root: an entry is changed, moved or missing"
        );
        if let Some(since) = since {
            require!(
                since.origin == checkpoint.origin,
                "the earlier checkpoint is of another log, {}",
                since.origin
            );
            require!(
                since.size <= checkpoint.size,
                "the log has {} entries, and had {} at the earlier checkpoint",
                checkpoint.size,
                since.size
            );
            require!(
                earlier_root.is_some(),
                "this archive has no proof for the earlier checkpoint: export it with the same --since"
            );
            require!(
                earlier_root == Some(since.root),
                "history was rewritten: the log's first {} entries are not those of the earlier checkpoint",
                since.size
            );
        }
        log.runs.retain(|_, run| run.is_in_scope);
        if let Scope::Run { id } = &header.scope {
            require!(!log.runs.is_empty(), "the log does not show {id}");
        }
        Ok(log)
    }

    /// Returns how many entries it has, and stops on the first line after them.
    pub fn read_audit_log(
        &self,
        lines: &mut Lines<impl BufRead>,
        is_included: bool,
    ) -> Checked<u64> {
        let mut chain = Chain::default();
        while let (true, ("audit", payload)) = (is_included, lines.current()) {
            let due = chain.seq + 1;
            self.audit
                .follow(&mut chain, payload)
                .map_err(|problem| wrong(format_args!("audit entry {due}: {problem}")))?;
            require!(lines.advance()?, "the archive is cut short, within the audit log");
        }
        require!(
            !is_included || chain.seq == self.audit.last_seq(),
            "audit entry {} is missing",
            chain.seq + 1
        );
        Ok(chain.seq)
    }

    pub fn take_run(&mut self, run: &FrozenRun) -> Checked<Heads> {
        let found = self.runs.remove(&key(&run.id)?);
        let LoggedRun { created_at_ms, heads, .. } = found
            .ok_or_else(|| wrong("the run is not in the log, is out of scope, or comes twice"))?;
        require!(
            created_at_ms == run.created_at_ms,
            "the log gives the run another time of creation"
        );
        Ok(heads)
    }

    pub fn check_all_runs_came(&self) -> Checked {
        match self.runs.keys().min() {
            Some(run) => Err(wrong(format_args!(
                "{} is in the log, but missing from the archive ({} in all)",
                RunId::from_bytes(*run),
                self.runs.len()
            ))),
            None => Ok(()),
        }
    }

    fn note(&mut self, entry: LogEntry, scope: &Scope) -> Checked {
        let (LogEntry::RunCreated { at_ms, .. }
        | LogEntry::RunHead { at_ms, .. }
        | LogEntry::AuditHead { at_ms, .. }) = entry;
        self.last_entry_at_ms = at_ms;
        match entry {
            LogEntry::RunCreated { run_id, created_at_ms, seq, hash, .. } => {
                require!(
                    seq == 1 && !self.runs.contains_key(&key(&run_id)?),
                    "the log creates {run_id} twice, or past its first event"
                );
                let is_in_scope = scope.covers(&run_id, created_at_ms);
                if !is_in_scope && !scope.starts_after(created_at_ms) {
                    return Ok(());
                }
                let heads = Heads(vec![Head { seq, hash, events_at_ms: None }]);
                self.runs.insert(key(&run_id)?, LoggedRun { created_at_ms, is_in_scope, heads });
            }
            LogEntry::RunHead { run_id, seq, hash, events_at_ms, .. } => {
                match self.runs.get_mut(&key(&run_id)?) {
                    Some(run) => {
                        run.is_in_scope |= scope.covers_events(events_at_ms, at_ms);
                        run.heads.push(Head { seq, hash, events_at_ms }, run_id.as_str())?;
                    }
                    None if matches!(scope, Scope::Period { .. } | Scope::Range { .. })
                        || !scope.covers(&run_id, 0) =>
                    {
                        return Ok(());
                    }
                    None => {
                        return Err(wrong(format_args!(
                            "the log has {run_id} before its creation"
                        )));
                    }
                }
            }
            LogEntry::AuditHead { seq, hash, .. } => {
                self.audit.push(Head { seq, hash, events_at_ms: None }, "the audit log")?
            }
        }
        self.kept += 1;
        check_limit(self.kept, ENTRIES_KEPT_MAX, "log entries in scope")
    }
}

impl Heads {
    pub fn last_seq(&self) -> u64 {
        self.0.last().map_or(0, |head| head.seq)
    }

    /// An export picks runs by the times in the log, so those must be the events' own.
    pub fn check_time(&self, seq: u64, at_ms: u64) -> Checked {
        let index = self.0.partition_point(|head| head.seq < seq);
        let Some(Head { seq: last_seq, events_at_ms: Some([first, last]), .. }) = self.0.get(index)
        else {
            return Ok(());
        };
        let first_seq = index.checked_sub(1).map_or(1, |before| self.0[before].seq + 1);
        require!(
            (seq != first_seq || at_ms == *first) && (seq != *last_seq || at_ms == *last),
            "the log gives it another time"
        );
        Ok(())
    }

    /// Moves the chain past `payload`, if that is its next entry and the log agrees.
    pub fn follow(&self, chain: &mut Chain, payload: &str) -> Result<(), String> {
        let entry = Entry::from_json(payload).ok_or("it is malformed")?;
        if entry.seq != chain.seq + 1 {
            return Err(format!("it is missing or out of order: found seq {}", entry.seq));
        }
        let mut next = *chain;
        next.verify(&entry).map_err(|_| "it does not have its hash, so it has been changed")?;
        match self.0.binary_search_by_key(&entry.seq, |head| head.seq) {
            Ok(index) if self.0[index].hash != entry.hash => {
                let first = index.checked_sub(1).map_or(1, |before| self.0[before].seq + 1);
                Err(format!(
                    "the log has another hash for it, so the chain was rewritten between seq {first} and here"
                ))
            }
            Err(index) if index == self.0.len() => {
                Err("it is past the last that the log covers".into())
            }
            _ => {
                *chain = next;
                Ok(())
            }
        }
    }

    fn push(&mut self, head: Head, chain: &str) -> Checked {
        require!(head.seq > self.last_seq(), "the log goes back to seq {} of {chain}", head.seq);
        // Most chains have two entries, and there can be very many chains.
        self.0.reserve_exact(usize::from(self.0.len() == 1));
        self.0.push(head);
        Ok(())
    }
}
