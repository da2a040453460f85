//! Tells a request that never reached its tool from one that may have.

use std::{error::Error, time::Duration};

use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

/// Why a server gave no answer. It may quote the server, so whoever holds a credential scrubs it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    pub cause: String,
    /// The request cannot have reached the tool.
    pub is_unsent: bool,
    pub is_unauthorized: bool,
    /// The server turned the session away, and may take a new one.
    pub wants_new_session: bool,
}

impl Fault {
    pub fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            is_unsent: false,
            is_unauthorized: false,
            wants_new_session: false,
        }
    }

    pub fn unsent(self) -> Self {
        Self { is_unsent: true, ..self }
    }

    pub(crate) fn timed_out(timeout: Duration) -> Self {
        Self::new(format!("it did not answer within {} seconds", timeout.as_secs()))
    }

    /// The body is left out, because it could be of any size and quote anything.
    pub fn of_status(status: u16) -> Self {
        let redirect = if status / 100 == 3 { ", a redirect, which is never followed" } else { "" };
        Self {
            cause: format!("it answered HTTP {status}{redirect}"),
            // Some servers send any of the other statuses after they have done the work.
            is_unsent: matches!(status, 301 | 307 | 308 | 401 | 403..=405 | 413 | 415 | 429),
            is_unauthorized: status == 401,
            wants_new_session: matches!(status, 401 | 404),
        }
    }
}

impl From<&reqwest::Error> for Fault {
    /// Keeps only the root cause, because the others name the URL, whose path may be a secret.
    fn from(error: &reqwest::Error) -> Self {
        let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        let cause = root.map_or("the request failed".into(), ToString::to_string);
        Self { is_unsent: error.is_connect(), ..Self::new(cause) }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(failure: DynamicTransportError) -> Self {
        use StreamableHttpError as Http;
        match failure.error.downcast_ref::<Http<reqwest::Error>>() {
            Some(Http::Client(error)) => error.into(),
            Some(Http::Io(error)) => {
                let own = error.get_ref().and_then(|cause| cause.downcast_ref::<Self>());
                own.cloned().unwrap_or_else(|| Self::new(error))
            }
            Some(Http::UnexpectedServerResponse(_) | Http::Deserialize(_)) => {
                Self::new("its answer is not MCP")
            }
            // Any other failure counts as one after which the request may have run.
            _ => Self::new(failure.error),
        }
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::TransportSend(failure) => failure.into(),
            ServiceError::TransportClosed => Self::new("it closed the connection"),
            other => Self::new(other),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            ClientInitializeError::ConnectionClosed(_) => Self::new("it ended without answering"),
            other => Self::new(other),
        }
    }
}
