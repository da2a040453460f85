//! People's answers to asks, and the rules that were remembered for one run.

use lockgate_gate::{ApprovalId, CallId, Digest, Name, RunId};

use crate::{
    Result, Store,
    sql::{Param, Row, params, sql},
};

/// The kind of object that is a remembered rule. The name of a run's own starts with the run's id.
pub const RULE_KIND: &str = "remembered";
/// A run's id is `run_` and 32 hex digits.
const RUN_ID_BYTES: usize = 36;

/// A card's decision, or the user's answer to an ask that was handed over. It holds no payload.
#[derive(Clone, Debug)]
pub struct AnswerRecord {
    /// The event that records it.
    pub seq: u64,
    pub tenant: Name,
    /// The digest of the run's workspace.
    pub workspace: Digest,
    pub at_ms: u64,
    pub call_id: CallId,
    pub approval_id: Option<ApprovalId>,
    pub is_approved: bool,
}

#[derive(Clone, Debug)]
pub struct AnswerFilter {
    pub tenant: Name,
    pub workspace: Option<Digest>,
    pub run: Option<RunId>,
    pub limit: u64,
}

pub struct RunRule {
    pub name: Name,
    /// The rule as JSON.
    pub value: String,
    pub has_run_ended: bool,
}

impl AnswerRecord {
    pub(crate) const INSERT: &str = "INSERT INTO answers \
        (run, seq, tenant, workspace, at_ms, call_id, approval_id, approved) {rows}";

    pub(crate) fn into_row(self, run: u64) -> [Param; 8] {
        params![
            run,
            self.seq,
            &self.tenant,
            self.workspace.as_bytes(),
            self.at_ms,
            &self.call_id,
            self.approval_id.as_ref(),
            u64::from(self.is_approved)
        ]
    }

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            seq: row.count()?,
            tenant: row.parsed()?,
            workspace: Digest::from_bytes(row.hash()?),
            at_ms: row.count()?,
            call_id: row.parsed()?,
            approval_id: row.optional_parsed()?,
            is_approved: row.count()? != 0,
        })
    }
}

impl Store {
    /// Newest first.
    pub async fn answers(&self, filter: &AnswerFilter) -> Result<Vec<(RunId, AnswerRecord)>> {
        let mut text = String::from(
            "SELECT id, seq, answers.tenant, workspace, at_ms, call_id, approval_id, approved \
             FROM answers JOIN runs ON number = run WHERE answers.tenant = ?",
        );
        let mut params = Vec::from(params![&filter.tenant]);
        if let Some(workspace) = &filter.workspace {
            text += " AND workspace = ?";
            params.push(workspace.as_bytes().into());
        }
        if let Some(run) = &filter.run {
            text += " AND id = ?";
            params.push(run.into());
        }
        params.push(filter.limit.into());
        let select = sql(text + " ORDER BY at_ms DESC, run DESC, seq DESC LIMIT ?", params);
        self.database.fetch_all(select, |row| Ok((row.parsed()?, AnswerRecord::read(row)?))).await
    }

    /// The rules that were remembered for this run alone, or with `None`, for any single run of the tenant.
    pub async fn run_rules(&self, tenant: &Name, run: Option<&RunId>) -> Result<Vec<RunRule>> {
        let text = format!(
            "SELECT name, value, ended FROM objects \
             JOIN runs ON id = substr(name, 1, {RUN_ID_BYTES}) JOIN run_state ON run = number \
             WHERE objects.tenant = ? AND kind = ? AND name > ? AND name < ?"
        );
        let start = run.map_or("run_", RunId::as_str);
        let select = sql(text, params![tenant, RULE_KIND, start, format!("{start}~")]);
        let read = |row: &mut Row| {
            let (name, value) = (row.parsed()?, row.next()?);
            Ok(RunRule { name, value, has_run_ended: row.count()? != 0 })
        };
        self.database.fetch_all(select, read).await
    }
}
