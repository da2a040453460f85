//! Shipping a bundle: pushing it, moving its name, trying it in shadow, and revoking it.

mod backtest;
mod changes;
mod diff;
mod history;
mod names;
mod playground;
mod push;
mod recorded;
mod replicas;
mod revoke;
mod shadow;
mod shadow_worker;
mod standing;
mod watcher;

pub use backtest::{Backtest, BacktestReport, DroppedCounters, NewBacktest};
pub use changes::{ChangeExample, ChangeGroup, Changes};
pub use diff::{BundleDifference, PolicyChange};
pub use history::{BundleHistory, BundleList, BundleName, BundleVersion, Unusable};
pub use names::{Activation, Expected, Move, MoveKind, Moved, Writer};
pub use playground::{TrialCall, Tried};
pub(crate) use push::usable;
pub use recorded::{RecordedCall, RecordedPage, RecordedQuery, RecordedRun};
pub(crate) use replicas::Replica;
pub use revoke::{NewRevocation, Revocation, Revoked};
pub use shadow::{Disagreement, ShadowReport};
pub(crate) use shadow_worker::Shadows;
pub use standing::Standing;
pub(crate) use watcher::WATCHER;
pub use watcher::{Watcher, WatcherState, WatcherStatus};
