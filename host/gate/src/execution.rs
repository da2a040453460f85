//! What came of a call that Lockgate was asked to execute, as well as decide.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::Decision;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ExecutionStatus {
    /// It has not started.
    Prepared,
    Started,
    Succeeded,
    /// The tool answered with an error.
    Failed,
    /// It never reached the tool, and may be tried again.
    NotSent,
    /// It may or may not have run, and is never tried again.
    Ambiguous,
    /// It was allowed, but before it could start its run ended, its turn was interrupted or its server changed.
    Withheld,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Executed {
    /// For a call that was withheld, this is the denial that withheld it.
    #[serde(flatten)]
    pub decision: Decision,
    pub execution: ExecutionStatus,
    /// The caller must now run the tool itself, and report how that went. True once for a call.
    pub claimed: bool,
    /// An MCP `tools/call` result. It is not stored, so a retry may find none.
    #[schema(value_type = Option<Object>)]
    pub result: Option<Box<RawValue>>,
    /// Why it was not sent, is ambiguous, or has its result left out.
    pub problem: Option<String>,
}

#[doc(hidden)]
impl Executed {
    pub fn new(decision: Decision, execution: ExecutionStatus) -> Self {
        Self { decision, execution, claimed: false, result: None, problem: None }
    }

    pub fn into_claimed(self) -> Self {
        Self { claimed: true, ..self }
    }

    pub fn with_result(self, result: Option<Box<RawValue>>) -> Self {
        Self { result, ..self }
    }
}

impl ExecutionStatus {
    pub fn can_start(self) -> bool {
        matches!(self, Self::Prepared | Self::NotSent)
    }

    /// Whether a started execution can end so.
    pub fn is_an_end(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::NotSent | Self::Ambiguous)
    }
}

impl fmt::Display for ExecutionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for ExecutionStatus {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
    }
}
