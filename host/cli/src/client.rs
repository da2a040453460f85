//! Talks to a server, for the commands that need one.

use std::{
    error::Error,
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use lockgate_gate::Name;
use reqwest::{Certificate, Method, RequestBuilder, Response, StatusCode, Url};
use rustls::CertificateError;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Failed, local::Local};

const DEFAULT_URL: &str = "http://127.0.0.1:8484";
const CA_CERT: &str = "LOCKGATE_CA_CERT";
const ALLOW_PLAIN_HTTP: &str = "LOCKGATE_ALLOW_PLAIN_HTTP";
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a server may take over a call that waits for no person. The judge has 20 seconds.
const CALL_PATIENCE: Duration = Duration::from_secs(24);
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(24 * 3600);
const COMPILING_PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(clap::Args, Clone)]
#[command(
    after_help = "The token comes from LOCKGATE_TOKEN, which keeps it out of the process list."
)]
#[group(id = "server")]
pub struct Args {
    /// The server [default: http://127.0.0.1:8484].
    #[arg(long, global = true, env = "LOCKGATE_URL")]
    url: Option<String>,
    /// Trust only the PEM certificates in this file, in place of the system's [env: LOCKGATE_CA_CERT].
    #[arg(long, global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The tenant for the admin token to act in. Any other token knows its own.
    #[arg(long, global = true, env = "LOCKGATE_TENANT")]
    tenant: Option<Name>,
    /// Print the answer as JSON.
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    tenant: Option<Name>,
    patience: Duration,
    pub json: bool,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
}

/// The server's own refusal.
#[derive(Debug)]
pub struct Refused {
    pub status: StatusCode,
    detail: String,
}

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refused {}

/// Whether the server refused for a reason other than bad input.
pub fn is_failure(error: &anyhow::Error) -> bool {
    let of_input = [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE];
    status(error).is_some_and(|status| !of_input.contains(&status))
}

pub fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

impl Args {
    pub fn connect(self) -> Result<Client> {
        let token = lockgate_files::variable("LOCKGATE_TOKEN")?.context(
            "set LOCKGATE_TOKEN; a server's first token is in `admin-token` in its data directory",
        )?;
        let client =
            Client::trusting(self.url.as_deref().unwrap_or(DEFAULT_URL), &token, self.ca_cert)?;
        Ok(Client { tenant: self.tenant, json: self.json, ..client })
    }

    /// With no server or token named, the private server of this user's hooks, if they have one.
    pub fn connect_or_local(self) -> Result<Client> {
        let is_named = self.url.is_some() || lockgate_files::variable("LOCKGATE_TOKEN")?.is_some();
        match Local::of_user().ok().filter(|local| !is_named && local.was_used()) {
            Some(local) => Ok(Client { json: self.json, ..local.admin()? }),
            None if is_named => self.connect(),
            None => self
                .connect()
                .context("no hook has started a private server yet, and no other is named"),
        }
    }
}

impl Client {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Self::trusting(url, token, None)
    }

    /// Without `ca_cert`, it trusts the file that the environment names, or else the system's roots.
    fn trusting(url: &str, token: &str, ca_cert: Option<PathBuf>) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("the server's URL must start with http:// or https://")?;
        lockgate_runtime::outbound::install_tls();
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            ensure!(
                is_loopback(&base)
                    || lockgate_files::variable(ALLOW_PLAIN_HTTP)?.as_deref() == Some("true"),
                "plain HTTP to {} would expose the token: use https://, or set {ALLOW_PLAIN_HTTP}=true \
                 if the network itself is encrypted",
                base.host_str().unwrap_or_default()
            );
            // Reading the system's certificates would take longer than the request.
            http = http.tls_certs_only([]);
        } else if let Some(file) = ca_cert.or(lockgate_files::variable(CA_CERT)?.map(Into::into)) {
            http = http.tls_certs_only(read_certificates(&file)?);
        }
        if is_loopback(&base) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build()?,
            base,
            token: token.trim().into(),
            tenant: None,
            patience: PATIENCE,
            json: false,
        })
    }

    /// For requests that wait while a large module is compiled, on a server that is busy.
    pub fn patient(self) -> Self {
        Self { patience: COMPILING_PATIENCE, ..self }
    }

    pub async fn get_bytes(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<u8>> {
        exchange(self.request(Method::GET, path, query)).await
    }

    /// For a body that is too large to hold.
    pub async fn download(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response> {
        accepted(self.request(Method::GET, path, query).timeout(DOWNLOAD_PATIENCE)).await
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

    /// For a request that is safe to repeat. It comes back while the server says that it is busy.
    pub async fn post_while_busy<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
        wait: Duration,
    ) -> Result<T> {
        let seconds = wait.as_secs_f64().to_string();
        let query = [("wait", seconds.as_str())];
        let query = &query[..usize::from(!wait.is_zero())];
        while_busy(|| self.post_within(path, query, body, wait + CALL_PATIENCE)).await
    }

    /// Gives up after `patience`.
    pub async fn post_within<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: &impl Serialize,
        patience: Duration,
    ) -> Result<T> {
        send(self.request(Method::POST, path, query).json(body).timeout(patience)).await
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

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request =
            self.http.request(method, url).bearer_auth(&self.token).timeout(self.patience);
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
    certificates.with_context(|| format!("{}: expected PEM certificates", file.display()))
}

/// Makes a request that is safe to repeat, and again while the server says that it is busy.
pub async fn while_busy<T, F: Future<Output = Result<T>>>(request: impl Fn() -> F) -> Result<T> {
    let start = Instant::now();
    loop {
        let answer = request().await;
        let is_busy = matches!(
            answer.as_ref().err().and_then(status),
            Some(StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS)
        );
        if !is_busy || start.elapsed() >= CALL_PATIENCE {
            return answer;
        }
        drop(answer);
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    Ok(serde_json::from_slice(&exchange(request).await?)
        .map_err(|error| Failed(format!("the answer is not Lockgate's: {error}")))?)
}

fn unreachable(error: reqwest::Error) -> Failed {
    let advice = match certificate_error(&error) {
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
    };
    Failed(format!("no answer from the server: {:#}{advice}", anyhow::Error::new(error)))
}

/// Why the server's certificate was refused, if that is among the error's causes.
fn certificate_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a CertificateError> {
    if let Some(rustls::Error::InvalidCertificate(why)) = error.downcast_ref() {
        return Some(why);
    }
    // The `source` of an I/O error skips the error that it wraps.
    match error.downcast_ref::<io::Error>() {
        Some(error) => certificate_error(error.get_ref()?),
        None => certificate_error(error.source()?),
    }
}

async fn exchange(request: RequestBuilder) -> Result<Vec<u8>> {
    Ok(accepted(request).await?.bytes().await.map_err(unreachable)?.into())
}

async fn accepted(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.bytes().await.map_err(unreachable)?;
    let detail = serde_json::from_slice::<Problem>(&body)
        .map_or_else(|_| status.to_string(), |problem| problem.detail);
    Err(Refused { status, detail }.into())
}
