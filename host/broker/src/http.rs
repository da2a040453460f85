//! What the proxies share in talking to other servers.

use std::io;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use lockgate_api::{Error, Result};
use lockgate_gate::Name;
use lockgate_mcp::Fault;
use lockgate_runtime::outbound::bounded_body;

use reqwest::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderMap},
};

/// Another server's answer, on its way to the agent. No credential is in it.
pub struct Relayed {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

pub(crate) fn select_headers(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub(crate) fn has_media_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

pub(crate) fn upstream_failed(connection: &Name, cause: impl std::fmt::Display) -> Error {
    Error::Upstream(format!("the server of `{connection}` failed: {cause}"))
}

pub(crate) async fn read_body(response: Response, bytes_max: usize) -> Result<Vec<u8>, Fault> {
    bounded_body(response, bytes_max).await.map_err(Fault::new)
}
