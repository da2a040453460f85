//! A tenant's whole ledger in the order of its log, for a SIEM.

use std::fmt::Write;

use lockgate_api::{Error, Result};
use lockgate_ledger::{Entry, LogEntry};

use super::log::AuditLog;
use crate::{
    identity::{Action, Caller},
    runs::EVENTS_IN_A_PAGE_MAX,
};

const ENTRIES_IN_A_PAGE: u64 = 500;
const EVENTS_AT_ONCE: u64 = 1_000;
const PAGE_BYTES: usize = 4 << 20;

impl AuditLog {
    pub async fn audit_log(&self, caller: &Caller, after: u64, limit: u64) -> Result<Vec<Entry>> {
        caller.may(Action::Audit)?;
        Ok(self.store.audit_log(&caller.tenant, after, limit.min(EVENTS_IN_A_PAGE_MAX)).await?)
    }

    /// Newest first.
    pub async fn audit_log_before(
        &self,
        caller: &Caller,
        before: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        caller.may(Action::Audit)?;
        Ok(self
            .store
            .audit_log_before(&caller.tenant, before, limit.min(EVENTS_IN_A_PAGE_MAX))
            .await?)
    }

    /// JSON Lines of the events that log entries from number `from` on cover. A page holds whole
    /// entries, so the next starts at its last line's `entry` plus one. It is empty at the end.
    pub async fn ledger_page(&self, caller: &Caller, from: u64) -> Result<String> {
        caller.may(Action::Audit)?;
        let (store, tenant, mut page) = (&self.store, &caller.tenant, String::new());
        for row in store.log_entries(tenant, from, ENTRIES_IN_A_PAGE).await? {
            let (run, last_seq) = match serde_json::from_str(&row.body).map_err(Error::damaged)? {
                LogEntry::RunCreated { run_id, seq, .. }
                | LogEntry::RunHead { run_id, seq, .. } => (Some(run_id), seq),
                LogEntry::AuditHead { seq, .. } => (None, seq),
                _ => continue,
            };
            let mut seq = row.after_seq;
            while seq < last_seq {
                let limit = EVENTS_AT_ONCE.min(last_seq - seq);
                let (kind, events) = match &run {
                    Some(run) => ("event", store.events(run, seq, limit).await?),
                    None => ("audit", store.audit_log(tenant, seq, limit).await?),
                };
                seq = events
                    .last()
                    .ok_or_else(|| {
                        Error::damaged(format!(
                            "the events of log entry {} are missing",
                            row.number
                        ))
                    })?
                    .seq;
                for event in events {
                    let _ = writeln!(
                        page,
                        r#"{{"entry":{},"{kind}":{}}}"#,
                        row.number,
                        event.to_json()
                    );
                }
            }
            if page.len() >= PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }
}
