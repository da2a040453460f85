//! The two models that Lockgate consults: the judge of calls, and the reader of untrusted results.

mod adapter;
mod consult;
mod conversation;
mod gather;
mod model;
mod qualify;
mod question;
mod reader;
pub(crate) mod waiting;

pub use adapter::HttpModel;
pub(crate) use consult::{Flights, Suit};
pub(crate) use conversation::Conversation;
pub use model::{Advisor, Completion, Failure, Model, Prompt};
pub use qualify::{JudgeCase, Trial};
pub use reader::{ResultForAgent, ToolResult};
