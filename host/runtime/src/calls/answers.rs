//! Records people's answers to asks, from which rules are later suggested.

use lockgate_gate::{ApprovalId, CallId, Digest, FrozenRun, Name};
use lockgate_store::{AnswerRecord, RunTx};

/// Records a person's answer for suggestions, unless the run keeps no evidence of what was asked.
pub(crate) fn note_answer(
    tx: &mut RunTx<'_>,
    (tenant, run): (&Name, &FrozenRun),
    (call_id, approval_id): (CallId, Option<ApprovalId>),
    is_approved: bool,
    (seq, at_ms): (u64, u64),
) {
    if run.evidence {
        let (tenant, workspace) = (tenant.clone(), workspace_digest(run.workspace.as_deref()));
        tx.put_answer(AnswerRecord {
            seq,
            tenant,
            workspace,
            at_ms,
            call_id,
            approval_id,
            is_approved,
        });
    }
}

/// Answers are indexed by this digest, because a path can be too long for an index.
pub(crate) fn workspace_digest(workspace: Option<&str>) -> Digest {
    Digest::of(workspace.map_or("none", |path| path.trim_end_matches('/')))
}

/// The people whom `bar_self_approval` keeps from approving the run's calls.
pub(crate) fn creator_and_invoker(run: &FrozenRun) -> impl Iterator<Item = &Name> + Clone {
    [&run.created_by].into_iter().chain(&run.invoker)
}
