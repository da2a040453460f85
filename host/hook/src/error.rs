//! Why a hook could not be installed, or could not answer.

use std::{
    fmt::Display,
    io,
    path::{Path, PathBuf},
};

use reqwest::StatusCode;

use crate::confinement;

/// Each message is whole: it includes its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The agent's event is not one that the hook can read.
    #[error("{0}")]
    Input(String),
    /// The hook's flags or variables, or the agent's settings, need to be changed.
    #[error("{0}")]
    Settings(String),
    /// The bundle or the tool set cannot be used.
    #[error("{0}")]
    Policy(String),
    /// The agent's commands cannot be confined, for this reason.
    #[error("{0}")]
    Unconfined(String),
    /// `lockgate` and `lockgate-hook` cannot work together.
    #[error("{0}")]
    Partner(String),
    /// One of the trials that `status` makes has failed.
    #[error("{0}")]
    Trial(String),
    /// The hook was installed, but the agent will not run it.
    #[error("the hook is in {}, but nothing is gated: {fault}", file.display())]
    NotGated { file: PathBuf, fault: String },
    #[error("there is no home directory")]
    NoHome,
    #[error("this conversation's record is damaged; start a new one: {0}")]
    DamagedRecord(serde_json::Error),
    #[error("the server no longer has this conversation's run; start a new one: {0}")]
    RunLost(lockgate_client::Error),
    #[error(
        "a hook's token must be bound to a run profile with `open_workspace`, since the agent can read it: {0}"
    )]
    UnboundToken(lockgate_client::Error),
    #[error(transparent)]
    Client(#[from] lockgate_client::Error),
    #[error(transparent)]
    Confinement(#[from] confinement::Error),
    #[error(transparent)]
    Runtime(#[from] lockgate_api::Error),
    #[error(transparent)]
    File(#[from] lockgate_files::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn file(path: &Path, cause: io::Error) -> Self {
        lockgate_files::Error::io(path, cause).into()
    }

    pub(crate) fn policy(cause: impl Display) -> Self {
        Self::Policy(format!("{cause:#}"))
    }

    /// The status with which the server refused, if it answered.
    pub(crate) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Client(cause) | Self::RunLost(cause) => cause.status(),
            _ => None,
        }
    }

    /// Whether the server does not know the token that it was sent.
    pub(crate) fn is_unauthorized(&self) -> bool {
        self.status() == Some(StatusCode::UNAUTHORIZED)
    }
}
