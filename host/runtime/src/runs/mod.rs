//! Runs: creating and ending them, their budgets, their threads and their events.

mod agent;
mod attach;
pub mod budget;
mod create;
mod end;
mod events;
mod history;
mod holdings;
mod live;
mod lookup;
pub mod pause;
mod profiles;
mod search;
mod thread_cache;
mod threads;
mod validate;
mod view;

pub use agent::RunAgents;
pub use attach::{Attacher, Attachments};
pub use budget::Budgets;
pub use create::RunCreator;
pub use end::RunEnder;
pub use events::{EVENTS_IN_A_PAGE_MAX, EventFeed, Events};
pub use history::{Histories, HistoryView, SealedEntry};
pub(crate) use holdings::{CachedHoldings, HoldingsChange};
pub use live::LiveRun;
pub use lookup::Runs;
pub use profiles::Profiles;
pub(crate) use thread_cache::{KnownThreads, RequestedTurn};
pub use threads::{Body, Message, Messages};
pub use validate::{check_new_run, check_roots};
