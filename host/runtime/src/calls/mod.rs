//! A call's rows inside its run's transaction: its decision, evidence, card and execution.

mod answers;
pub(crate) mod cards;
mod evidence;
pub mod executions;
pub(crate) mod stored;

pub(crate) use answers::{creator_and_invoker, note_answer, workspace_digest};
pub use evidence::{ContentKey, EvidenceStore, content_without_id};
pub(crate) use evidence::{
    evidence_context, seal_additions, seal_evaluated, seal_evidence, unseal_additions,
};
pub use executions::{Ending, Plan, UNCOLLECTED_MS};
