//! Agents, their roles and their loops: how they are defined, reviewed and published, and how a
//! run gets one.

mod cast;
mod definition;
mod holdings;
mod indexes;
mod publish;
mod replace;
mod resolve;
mod review;
mod roles;

pub use cast::{AgentView, SourceMark, Yolo};
pub use definition::{AgentDefinition, Definitions};
pub(crate) use holdings::{HoldingsChange, Known};
pub use indexes::{Index, IndexChange, IndexSource, NewIndex};
pub(crate) use indexes::{observe_indexes, watched_indexes};
pub use publish::{Applied, ApplyOptions, Loop, LoopVersion, StoredAgent};
pub use review::{AgentReview, IndexReview, MarkReview, PermissionReview, Review, lint};
pub use roles::AgentRole;
