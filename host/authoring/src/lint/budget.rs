//! Bounds the work of one check, since a policy and its tools both come from outside.

use std::cell::Cell;

/// A step is a look at one tool, or at one part of a schema.
pub const STEPS_MAX: usize = 20_000_000;

#[derive(Default)]
pub struct Budget(Cell<usize>);

impl Budget {
    /// Returns whether the budget covered these steps.
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_add(steps));
        !self.is_spent()
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() > STEPS_MAX
    }
}
