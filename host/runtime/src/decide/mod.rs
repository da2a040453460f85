//! A call's path: parse it, evaluate it, commit the result, and only then answer.
//!
//! Read `decider.rs`, then `pass.rs`, `inputs/mod.rs`, `propose.rs` and `commit.rs`. The call's result
//! then takes `screen.rs`.

mod case;
mod commit;
mod conversation;
mod decider;
mod extensions;
mod give_back;
mod inputs;
mod lanes;
mod pass;
mod propose;
mod request;
mod retry;
mod screen;
mod screening;
mod waiting;

pub(crate) use commit::Approving;
pub use conversation::{Conversation, JUDGE_INPUT_BYTES_MAX, is_thinking, without_inline_thinking};
pub use decider::Decider;
pub use extensions::{Broker, Judge, JudgmentRequest, NoBroker};
pub use give_back::Reporter;
pub(crate) use inputs::{Counters, InputSources};
pub use inputs::{connection_keys, connection_state, observe_connection};
pub(crate) use lanes::Capacity;
pub use lanes::Lanes;
pub use pass::{Pass, PassCause, PassOutcome};
pub use request::ParsedCall;
pub use retry::id_in_use;
pub use waiting::WaitLimit;
