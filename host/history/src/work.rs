//! Bounds the work of answering one question, since the host burns no fuel.

use lockgate_gate::Reason;

/// A step is about a byte searched. This many take a few tens of milliseconds.
const STEPS_MAX: usize = 512 << 20;
/// What a byte costs when it is parsed or hashed, and not only searched.
pub const SLOW_STEPS: usize = 16;

#[derive(Default)]
pub struct Work(usize);

impl Work {
    pub fn spend(&mut self, steps: usize) -> Result<(), Reason> {
        self.0 = self.0.saturating_add(steps);
        if self.0 > STEPS_MAX {
            let message = "asked a question that takes too long to answer from this run's history";
            return Err(Reason::new("history_unavailable", message));
        }
        Ok(())
    }
}
