/// The store did not do what was asked. If it was a change, assume nothing until a retry answers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Failed(String),
    #[error("the store has too many changes waiting")]
    Overloaded,
    #[error("the store holds damaged data: {0}")]
    Damaged(String),
    #[error(
        "the database has schema version {found}, and this Lockgate knows only up to {known}: \
         it was upgraded by a newer Lockgate, so run that version or a later one"
    )]
    TooNew { found: i64, known: i64 },
    /// A bug in Lockgate. The row would have looked absent, so nothing is committed.
    #[error("a change used {0} without declaring it")]
    Undeclared(&'static str),
}

impl lockgate_ledger::StorageFailure for StoreError {
    fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<tokio::task::JoinError> for StoreError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Failed(error.to_string())
    }
}
