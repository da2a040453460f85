//! Who is asking, what they may do, and how much at once.

mod authenticate;
mod byte_limit;
mod caller;
mod load;
mod members;
mod tokens;

pub use authenticate::Authenticator;
pub(crate) use authenticate::RunTokens;
pub(crate) use caller::{ADMIN, EXTERNAL, Identity, WATCHER};
pub use caller::{Action, Caller, ITSELF, OpenSession, Upload};
pub use load::{AnswerLimits, AnswerReservation, BodyReservation, Load, LoadLimits};
pub(crate) use load::{LARGE_CALLS_AT_ONCE, QUICK_ARGUMENT_BYTES};
pub use members::Members;
pub use tokens::random_secret;
pub(crate) use tokens::{new_admin_token, new_run_token};
