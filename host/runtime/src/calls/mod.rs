//! A call's rows inside its run's transaction: its decision, evidence, card and execution.

pub(crate) mod cards;
mod evidence;
pub mod executions;
pub(crate) mod stored;

pub(crate) use cards::{Denial, note_answer, own_people, workspace_digest};
pub use evidence::{ContentKey, EvidenceStore, content_without_id};
pub(crate) use evidence::{additions_context, evidence_context, seal_additions, seal_evidence};
pub use executions::{Ending, Plan, UNCOLLECTED_MS};
pub(crate) use stored::{recorded, ruling_of};
