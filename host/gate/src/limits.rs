//! The bounds that an operator may change. A run freezes them, since they can decide a verdict.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Bounds on the input that the gate accepts, and on the work of evaluating it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// The largest size of one call's arguments, as JSON.
    pub argument_bytes: usize,
    /// How deeply one call's arguments may nest.
    pub argument_depth: usize,
    /// The most tools that one run may have.
    pub tools: usize,
    /// The limits on each tool's input schema.
    pub schema: SchemaLimits,
    /// The limits on each policy module.
    pub guest: GuestLimits,
}

/// Bounds on one tool's input schema, and on validating a call against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SchemaLimits {
    /// The largest size of a schema, as JSON.
    pub bytes: usize,
    /// How deeply a schema may nest.
    pub depth: usize,
    /// Steps that validating one call may take. A step is about a byte examined.
    pub work: u64,
}

/// What one policy module may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GuestLimits {
    /// The size of the largest module that is accepted.
    pub module_bytes: usize,
    /// How far a module's memory may grow.
    pub memory_bytes: usize,
    /// About one for each Wasm instruction.
    pub fuel: u64,
    /// The backstop for what fuel does not measure.
    pub deadline_ms: u64,
}

impl Limits {
    /// The same limits, with none on the number of tools, for a set that was accepted already.
    #[doc(hidden)]
    pub fn for_any_count_of_tools(self) -> Self {
        Self { tools: usize::MAX, ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // Room for a large patch without letting one call crowd out others.
            argument_bytes: 4 << 20,
            argument_depth: 64,
            tools: 2_000,
            schema: SchemaLimits::default(),
            guest: GuestLimits::default(),
        }
    }
}

impl Default for SchemaLimits {
    fn default() -> Self {
        Self { bytes: 256 << 10, depth: 64, work: 100_000_000 }
    }
}

impl Default for GuestLimits {
    fn default() -> Self {
        Self {
            module_bytes: 64 << 20,
            memory_bytes: 128 << 20,
            fuel: 500_000_000,
            deadline_ms: 2_000,
        }
    }
}
