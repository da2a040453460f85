//! Why a request failed, or could not be made.

use std::{error::Error as StdError, io, iter, path::PathBuf};

use reqwest::StatusCode;
use rustls::CertificateError;

use crate::client::{ALLOW_PLAIN_HTTP, CA_CERT};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error status.
    #[error("{detail}")]
    Refused { status: StatusCode, detail: String },
    #[error("no answer from the server: {}{}", with_causes(.0), certificate_advice(.0))]
    Unreachable(reqwest::Error),
    #[error("the answer is not Lockgate's: {0}")]
    UnexpectedAnswer(serde_json::Error),
    #[error("the server's URL must start with http:// or https://")]
    InvalidUrl,
    #[error(
        "plain HTTP to {host} would expose the token: use https://, or set {}=true if the network itself is encrypted",
        ALLOW_PLAIN_HTTP
    )]
    PlainHttp { host: String },
    #[error("{}: expected PEM certificates", .0.display())]
    NoCertificates(PathBuf),
    #[error("{}", with_causes(.0))]
    Setup(reqwest::Error),
    #[error("there is no home directory to keep state in")]
    NoHome,
    #[error("the local server is out of date or has lost its database, and has not stopped")]
    StaleServer,
    #[error("cannot start a local server: {0}")]
    CannotStart(Box<Error>),
    #[error("the local server did not start; see {}", log.display())]
    DidNotStart { log: PathBuf },
    #[error(transparent)]
    DataDir(#[from] lockgate_api::Error),
    #[error(transparent)]
    File(#[from] lockgate_files::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The status that the server refused with, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the request failed for a reason other than the user's input or set-up.
    pub fn is_failure(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                !matches!(*status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE)
            }
            Self::Unreachable(_) | Self::UnexpectedAnswer(_) => true,
            _ => false,
        }
    }
}

fn with_causes(error: &reqwest::Error) -> String {
    let chain = iter::successors(Some(error as &dyn StdError), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn certificate_advice(error: &reqwest::Error) -> String {
    match certificate_error(error) {
        Some(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            format!("; name its CA's file in {CA_CERT}")
        }
        Some(CertificateError::Other(other))
            if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)) =>
        {
            "; its certificate is marked as a CA's, so make it with basicConstraints=CA:FALSE"
                .into()
        }
        _ => String::new(),
    }
}

/// Why the server's certificate was refused, if that is among the error's causes.
fn certificate_error<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(why)) = error.downcast_ref() {
        return Some(why);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<io::Error>() {
        Some(error) => certificate_error(error.get_ref()?),
        None => certificate_error(error.source()?),
    }
}
