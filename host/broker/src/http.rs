//! What the proxies share in talking to other servers.

use std::{io, pin::Pin};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use lockgate_api::{Error, Result};
use lockgate_mcp::Fault;
use lockgate_runtime::outbound::{REQUEST_TIMEOUT, bounded_body};
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{
    Client, Response, StatusCode,
    header::{CONTENT_TYPE, HeaderMap},
};

const OAUTH_ANSWER_BYTES_MAX: usize = 256 << 10;

/// For OAuth and OpenID Connect: a client that checks addresses and follows no redirect.
pub struct Guarded<'a>(pub &'a Client);

/// Another server's answer, on its way to the agent. No credential is in it.
pub struct Relayed {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, io::Result<Bytes>>,
}

pub fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

impl<'c> AsyncHttpClient<'c> for Guarded<'_> {
    type Error = Fault;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Fault>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut request =
                reqwest::Request::try_from(request).map_err(|error| Fault::from(&error))?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let response = self.0.execute(request).await.map_err(|error| Fault::from(&error))?;
            let (status, headers) = (response.status(), response.headers().clone());
            let mut answer = HttpResponse::new(read_body(response, OAUTH_ANSWER_BYTES_MAX).await?);
            (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
            Ok(answer)
        })
    }
}

pub(crate) fn upstream_failed(
    connection: &lockgate_gate::Name,
    cause: impl std::fmt::Display,
) -> Error {
    Error::Upstream(format!("the server of `{connection}` failed: {cause}"))
}

pub async fn read_body(response: Response, bytes_max: usize) -> Result<Vec<u8>, Fault> {
    bounded_body(response, bytes_max).await.map_err(Fault::new)
}
