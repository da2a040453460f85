//! The HTTP client that the OAuth and OpenID Connect libraries send their requests through.

use std::pin::Pin;

use lockgate_mcp::Fault;
use lockgate_runtime::outbound::REQUEST_TIMEOUT;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::Client;

use crate::http::read_body;

const OAUTH_ANSWER_BYTES_MAX: usize = 256 << 10;

/// Adds a timeout and a size limit to a client, which should check addresses and follow no
/// redirect.
pub struct OAuthHttpClient<'a>(pub &'a Client);

impl<'c> AsyncHttpClient<'c> for OAuthHttpClient<'_> {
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
