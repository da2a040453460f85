//! Requests to a server's `/v1` routes.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lockgate_api::{RememberedRule, RulePage};
use lockgate_gate::{BundleRef, Name};
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result};

pub(crate) const CA_CERT: &str = "LOCKGATE_CA_CERT";
pub(crate) const ALLOW_PLAIN_HTTP: &str = "LOCKGATE_ALLOW_PLAIN_HTTP";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a server may take over a call that waits for no person. The judge has 20 seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(24);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const COMPILE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    tenant: Option<Name>,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Self::trusting(url, token, None)
    }

    /// Without `ca_cert`, it trusts the file that the environment names, or else the system's roots.
    pub fn trusting(url: &str, token: &str, ca_cert: Option<PathBuf>) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or(Error::InvalidUrl)?;
        lockgate_runtime::outbound::install_tls();
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            if !is_loopback(&base)
                && lockgate_files::variable(ALLOW_PLAIN_HTTP)?.as_deref() != Some("true")
            {
                return Err(Error::PlainHttp { host: base.host_str().unwrap_or_default().into() });
            }
            // Reading the system's certificates would take longer than the request.
            http = http.tls_certs_only([]);
        } else if let Some(file) = ca_cert.or(lockgate_files::variable(CA_CERT)?.map(Into::into)) {
            http = http.tls_certs_only(read_certificates(&file)?);
        }
        if is_loopback(&base) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build().map_err(Error::Setup)?,
            base,
            token: token.trim().into(),
            tenant: None,
            timeout: REQUEST_TIMEOUT,
        })
    }

    /// Chooses the tenant that the admin token acts in. Any other token knows its own.
    pub fn in_tenant(self, tenant: Option<Name>) -> Self {
        Self { tenant, ..self }
    }

    /// For requests that wait while a large module is compiled, on a server that is busy.
    pub fn with_compile_timeout(self) -> Self {
        Self { timeout: COMPILE_TIMEOUT, ..self }
    }

    pub async fn get_bytes(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<u8>> {
        exchange(self.request(Method::GET, path, query)).await
    }

    /// For a body that is too large to hold.
    pub async fn download(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response> {
        accepted(self.request(Method::GET, path, query).timeout(DOWNLOAD_TIMEOUT)).await
    }

    pub async fn post_bytes<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        send(
            self.request(Method::POST, path, query).header("content-type", content_type).body(body),
        )
        .await
    }

    /// For a request that is safe to repeat. It is sent again while the server says that it is busy.
    pub async fn post_while_busy<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
        wait: Duration,
    ) -> Result<T> {
        let seconds = wait.as_secs_f64().to_string();
        let query = [("wait", seconds.as_str())];
        let query = &query[..usize::from(!wait.is_zero())];
        retry_while_busy(|| self.post_within(path, query, body, wait + CALL_TIMEOUT)).await
    }

    /// Gives up after `timeout`.
    pub async fn post_within<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: &impl Serialize,
        timeout: Duration,
    ) -> Result<T> {
        send(self.request(Method::POST, path, query).json(body).timeout(timeout)).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T> {
        send(self.request(Method::GET, path, query)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        send(self.request(Method::POST, path, &[]).json(body)).await
    }

    pub async fn put<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        send(self.request(Method::PUT, path, &[]).json(body)).await
    }

    pub async fn patch<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T> {
        send(self.request(Method::PATCH, path, &[]).json(body)).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        send(self.request(Method::DELETE, path, &[])).await
    }

    /// Uploads a packed bundle, without activating it.
    pub async fn upload_bundle(&self, archive: Vec<u8>) -> Result<BundleRef> {
        self.post_bytes(&["bundles"], &[], "application/x-tar", archive).await
    }

    pub async fn remembered_rules(&self) -> Result<Vec<RememberedRule>> {
        let (mut pages, mut rules) = (self.pages(&["remembered"], &[]), Vec::new());
        while let Some(page) = pages.next_page::<RulePage>().await? {
            rules.extend(page.items);
        }
        Ok(rules)
    }

    pub(crate) fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = self.http.request(method, url).bearer_auth(&self.token).timeout(self.timeout);
        match &self.tenant {
            Some(tenant) => request.header("lockgate-tenant", tenant.as_str()),
            None => request,
        }
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let number = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || number.is_ok_and(|address| address.to_canonical().is_loopback())
}

fn read_certificates(file: &Path) -> Result<Vec<Certificate>> {
    let certificates = Certificate::from_pem_bundle(lockgate_files::read_text(file)?.as_bytes());
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| Error::NoCertificates(file.into()))
}

/// Makes a request that is safe to repeat, and again while the server says that it is busy.
pub async fn retry_while_busy<T, F: Future<Output = Result<T>>>(
    request: impl Fn() -> F,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let answer = request().await;
        let is_busy = matches!(
            answer.as_ref().err().and_then(Error::status),
            Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)
        );
        if !is_busy || start.elapsed() >= CALL_TIMEOUT {
            return answer;
        }
        drop(answer);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

pub(crate) async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    parse(&exchange(request).await?)
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(Error::UnexpectedAnswer)
}

async fn exchange(request: RequestBuilder) -> Result<Vec<u8>> {
    Ok(accepted(request).await?.bytes().await.map_err(Error::Unreachable)?.into())
}

async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(Error::Unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.bytes().await.map_err(Error::Unreachable)?;
    let detail = serde_json::from_slice::<Problem>(&body)
        .map_or_else(|_| status.to_string(), |problem| problem.detail);
    Err(Error::Refused { status, detail })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_own_names_count_as_loopback() {
        for (url, expected) in [
            ("http://localhost:1", true),
            ("http://127.0.0.2", true),
            ("http://[::1]", true),
            ("http://[::ffff:127.0.0.1]", true),
            ("http://localhost.example", false),
            ("http://192.0.2.1", false),
        ] {
            assert_eq!(is_loopback(&url.parse().unwrap()), expected, "{url}");
        }
    }

    #[test]
    fn a_request_keeps_the_urls_prefix_and_escapes_its_own_parts() {
        let client = Client::new("http://127.0.0.1:1/gate/", "token\n").unwrap();
        let request = client.in_tenant(Some("acme".parse().unwrap())).request(
            Method::GET,
            &["runs", "a/b"],
            &[("after", "x&y")],
        );
        let request = request.build().unwrap();
        assert_eq!(request.url().as_str(), "http://127.0.0.1:1/gate/v1/runs/a%2Fb?after=x%26y");
        assert_eq!(request.headers()["authorization"], "Bearer token");
        assert_eq!(request.headers()["lockgate-tenant"], "acme");
    }
}
