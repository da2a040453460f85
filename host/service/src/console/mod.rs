//! What the console needs beyond the rest of the API: signing in, and views that are made for people.

mod arguments;
mod inbox;
mod oidc;
mod overview;
mod search;
mod sessions;
mod tallies;

pub use arguments::{Argument, ChangedLine, LineChange, TextEdit};
pub use inbox::{Briefing, Inbox, InboxEntry};
pub use oidc::{OidcAnswer, OidcClaim, OidcProvider, OidcStart};
pub use overview::{CommonReason, Latency, Overview, OverviewStep, Span};
pub(crate) use search::terms_of;
pub use search::{ListedRun, RunList, RunSearch};
pub use sessions::{Me, SESSION_LIFE, Session};
pub(crate) use tallies::Tallies;
