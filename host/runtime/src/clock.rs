//! The clock that runs and cards expire by. Tests and embedders can replace it.

use std::sync::Arc;

use lockgate_api::system_ms;

/// Milliseconds since the Unix epoch. The default is the system's clock.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> u64 + Send + Sync>);

impl Clock {
    /// Takes the time from `now_ms`, as a test that controls time would.
    pub fn new(now_ms: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(now_ms))
    }

    /// Reads the clock, in milliseconds since the Unix epoch.
    pub fn now_ms(&self) -> u64 {
        (self.0)()
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(system_ms)
    }
}
