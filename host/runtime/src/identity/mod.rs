//! Who is asking, what they may do, and how much at once.

mod action;
mod authenticate;
mod byte_limit;
mod caller;
mod load;
mod load_limits;
mod members;
mod shared_reads;
mod tokens;

pub use action::{Action, Upload};
pub use authenticate::Authenticator;
pub(crate) use authenticate::RunTokens;
pub(crate) use caller::{ADMIN, EXTERNAL, Identity, WATCHER};
pub use caller::{Caller, ITSELF, OpenSession};
pub use load::{AnswerLimits, AnswerReservation, BodyReservation, Load};
pub(crate) use load::{LARGE_CALLS_AT_ONCE, QUICK_ARGUMENT_BYTES};
pub use load_limits::LoadLimits;
pub use members::Members;
pub use tokens::random_secret;
pub(crate) use tokens::{new_admin_token, new_run_token};
