use lockgate_gate::Reason;
use lockgate_store::StoreError;

/// Why there is no answer. A denial is a decision, not an error, but no error lets a call run.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the token is missing, unknown, expired or revoked")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(String),
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Conflict(String),
    #[error("the run has ended")]
    RunEnded,
    /// Someone else's edit came first. The same request may be sent again.
    #[error("the {0} changed meanwhile; try again")]
    Changed(&'static str),
    /// A reservation did not fit.
    #[error("{}", .0.message)]
    OverBudget(Reason),
    /// The call has no decision yet. Send it again once the budget is raised.
    #[error("{0}")]
    Paused(String),
    /// The reader gave no extract, so the agent gets nothing of the result.
    #[error("{0}")]
    Unreadable(String),
    #[error("the tenant is at its limit of {0}")]
    TooMany(&'static str),
    /// A connection's server failed.
    #[error("{0}")]
    Upstream(String),
    /// A fault of ours. The same request may be sent again.
    #[error("{0}")]
    Unavailable(String),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Unavailable(format!("a background task failed: {error}"))
    }
}

impl Error {
    pub(crate) fn invalid(field: &str, problem: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{field}: {problem}"))
    }

    pub(crate) fn damaged(what: impl std::fmt::Display) -> Self {
        StoreError::Damaged(what.to_string()).into()
    }
}
