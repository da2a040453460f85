//! Why a request has no answer.

use std::fmt;

use lockgate_gate::Reason;
use lockgate_ledger::{ApprovalStatus, ReservationStatus, StorageFailure};

/// A result whose error is an [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no answer. A denial is a decision and not an error, but no error lets a call run.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong, and would fail again.
    #[error("{0}")]
    Invalid(InvalidInput),
    /// A part of the request is past its size limit.
    #[error("{0}")]
    TooLarge(InvalidInput),
    /// The token stands for nobody.
    #[error("the token is missing, unknown, expired or revoked")]
    Unauthenticated,
    /// The caller may not do this.
    #[error("{0}")]
    Forbidden(String),
    /// The named kind of thing does not exist, or the caller may not know that it does.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// The request does not fit what has already happened.
    #[error("{0}")]
    Conflict(Conflict),
    /// The run takes no more changes.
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
    /// The named load limit is reached. The same request may be sent again.
    #[error("the tenant is at its limit of {0}")]
    TooMany(&'static str),
    /// A connection's server failed.
    #[error("{0}")]
    Upstream(String),
    /// Lockgate cannot answer now. The same request may be sent again.
    #[error("{0}")]
    Unavailable(Unavailable),
}

impl Error {
    /// An [`Error::Invalid`] about one field.
    pub fn invalid(field: &str, problem: impl fmt::Display) -> Self {
        Self::Invalid(InvalidInput { field: Some(field.into()), problem: problem.to_string() })
    }

    /// An [`Error::TooLarge`] about one field.
    pub fn too_large(field: &str, problem: impl fmt::Display) -> Self {
        Self::TooLarge(InvalidInput { field: Some(field.into()), problem: problem.to_string() })
    }

    /// An [`Error::Conflict`] of the given kind.
    pub fn conflict(kind: ConflictKind, message: impl fmt::Display) -> Self {
        Self::Conflict(Conflict { kind, message: message.to_string() })
    }

    /// An [`Error::Unavailable`] of the given kind.
    pub fn unavailable(kind: UnavailableKind, message: impl fmt::Display) -> Self {
        Self::Unavailable(Unavailable { kind, message: message.to_string() })
    }

    /// An [`Error::Unavailable`] for stored data that cannot be read.
    pub fn damaged(what: impl fmt::Display) -> Self {
        Self::unavailable(
            UnavailableKind::Damaged,
            format_args!("the store holds damaged data: {what}"),
        )
    }
}

impl<E: StorageFailure> From<E> for Error {
    fn from(failure: E) -> Self {
        let kind =
            if failure.is_damage() { UnavailableKind::Damaged } else { UnavailableKind::Store };
        Self::unavailable(kind, failure)
    }
}

/// What is wrong with a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidInput {
    field: Option<String>,
    problem: String,
}

impl InvalidInput {
    /// The field or file at fault, if the problem is with one alone.
    pub fn field(&self) -> Option<&str> {
        self.field.as_deref()
    }

    /// What is wrong with it, for a person.
    pub fn problem(&self) -> &str {
        &self.problem
    }
}

impl fmt::Display for InvalidInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl<T: Into<String>> From<T> for InvalidInput {
    fn from(problem: T) -> Self {
        Self { field: None, problem: problem.into() }
    }
}

/// How a request does not fit what has already happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Conflict {
    kind: ConflictKind,
    message: String,
}

impl Conflict {
    /// Which conflict it is.
    pub fn kind(&self) -> ConflictKind {
        self.kind
    }
}

impl<T: Into<String>> From<T> for Conflict {
    fn from(message: T) -> Self {
        Self { kind: ConflictKind::Other, message: message.into() }
    }
}

/// The conflicts that a program can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConflictKind {
    /// The id or key already names another call, message, reservation or member, or the call has another result.
    IdInUse,
    /// The call was allowed earlier, but must not run now.
    MustNotRun,
    /// The card is no longer pending.
    CardClosed(ApprovalStatus),
    /// The reservation is no longer open.
    ReservationClosed(ReservationStatus),
    /// The vote would bring the card no nearer to approval.
    VoteNotNeeded,
    /// The approval cannot be remembered in that scope, so the vote was not counted.
    CannotRemember,
    /// The card is approved, but its rules were not stored. Send the call again for its decision.
    ApprovedButNotRemembered,
    /// The call was not handed over, has the opposite answer already, or has lost its evidence.
    TakesNoAnswer,
    /// The call was not allowed, or is the broker's to execute, so no result can be reported for it.
    NotAllowed,
    /// The bundle was revoked, so no new run can be given it.
    BundleRevoked,
    /// The turn, or the work on the message, was interrupted.
    Interrupted,
    /// The thread has taken up a later message.
    Superseded,
    /// The run is at its limit of threads, or of messages and turns.
    RunFull,
    /// Any other conflict. A later release may give it a kind of its own.
    Other,
    /// The bundle declares a table that the tenant does not have.
    TableMissing,
}

/// Why Lockgate cannot answer now.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Unavailable {
    kind: UnavailableKind,
    message: String,
}

impl Unavailable {
    /// Which outage it is.
    pub fn kind(&self) -> UnavailableKind {
        self.kind
    }
}

impl<T: Into<String>> From<T> for Unavailable {
    fn from(message: T) -> Self {
        Self { kind: UnavailableKind::Other, message: message.into() }
    }
}

/// The outages that a program can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum UnavailableKind {
    /// The database failed, or has too many changes waiting.
    Store,
    /// Something that was stored cannot be read. Trying again will not help.
    Damaged,
    /// The run's policies are still being compiled.
    Compiling,
    /// The gate is being closed.
    Stopping,
    /// The gate is at a load limit, or other calls kept changing what this one reads.
    Busy,
    /// The data was sealed with a key that this gate was not opened with.
    MissingKey,
    /// Any other outage. A later release may give it a kind of its own.
    Other,
}

impl std::error::Error for InvalidInput {}
