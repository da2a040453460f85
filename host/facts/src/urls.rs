//! URLs, parsed as a browser would.

use serde::Serialize;
use url::Url;

#[derive(Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UrlFact {
    pub url: String,
    pub scheme: String,
    /// In lower case and Punycode, without a final dot. An address is in its usual form.
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
    /// An index into `commands`.
    pub command: Option<usize>,
}

pub(crate) enum Target {
    Remote(UrlFact),
    File(String),
}

/// A text without a scheme is taken as curl takes it, or as `user@host:path`.
pub(crate) fn parse(text: &str, command: Option<usize>) -> Option<Target> {
    let has_scheme = text.contains("://") || text.to_ascii_lowercase().starts_with("file:");
    let url = if has_scheme {
        Url::parse(text).ok()?
    } else {
        let as_ssh = |_| Url::parse(&format!("ssh://{}", text.replacen(':', "/", 1)));
        Url::parse(&format!("http://{text}")).or_else(as_ssh).ok()?
    };
    if url.scheme() == "file" {
        let decoded = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        return Some(Target::File(decoded.into_owned()));
    }
    // Schemes that the standard does not know keep their host as it was written.
    let host = url::Host::parse(url.host_str()?).ok()?.to_string();
    Some(Target::Remote(UrlFact {
        scheme: url.scheme().into(),
        host: host.trim_end_matches('.').into(),
        port: url.port_or_known_default(),
        path: url.path().into(),
        url: url.into(),
        command,
    }))
}

/// Whether clients could disagree on the host, or curl would expand it to several.
pub(crate) fn is_ambiguous(text: &str) -> bool {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    authority.is_empty()
        || authority.matches('@').count() > 1
        || authority.contains(|c: char| "\\{}*%".contains(c) || c.is_whitespace() || c.is_control())
}
