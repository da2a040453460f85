//! A tenant's audit log: its administrative changes, chained as a run's events are.

use lockgate_gate::Name;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{Chain, Entry};

/// `old` and `new` are JSON, and absent where the thing was made or removed.
pub struct AuditEvent<'a> {
    pub tenant: &'a Name,
    pub at_ms: u64,
    pub by: &'a Name,
    pub kind: &'a str,
    pub name: &'a str,
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
}

#[derive(Serialize)]
struct Body<'a> {
    seq: u64,
    tenant: &'a Name,
    at_ms: u64,
    by: &'a Name,
    kind: &'a str,
    name: &'a str,
    old: Option<&'a RawValue>,
    new: Option<&'a RawValue>,
}

impl Chain {
    pub fn append_audit(&mut self, event: &AuditEvent<'_>) -> serde_json::Result<Entry> {
        let AuditEvent { tenant, at_ms, by, kind, name, old, new } = *event;
        let (old, new) = (
            old.map(serde_json::from_str).transpose()?,
            new.map(serde_json::from_str).transpose()?,
        );
        let body = serde_json::to_string(&Body {
            seq: self.seq + 1,
            tenant,
            at_ms,
            by,
            kind,
            name,
            old,
            new,
        })?;
        Ok(self.link(body))
    }
}
