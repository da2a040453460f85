//! Talks to a server, for the commands that need one.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use lockgate_gate::Name;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Failed, settings};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[command(
    after_help = "The token comes from LOCKGATE_TOKEN, which keeps it out of the process list."
)]
#[group(id = "server")]
pub struct Args {
    /// The server.
    #[arg(long, global = true, env = "LOCKGATE_URL", default_value = "http://127.0.0.1:8484")]
    url: String,
    /// The tenant for the admin token to act in. Any other token knows its own.
    #[arg(long, global = true, env = "LOCKGATE_TENANT")]
    tenant: Option<Name>,
    /// Print the server's answer as JSON.
    #[arg(long, global = true)]
    json: bool,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    tenant: Option<Name>,
    pub json: bool,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
}

impl Args {
    pub fn connect(self) -> Result<Client> {
        let base =
            Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("the server's URL must start with http:// or https://")?;
        let token = settings::variable("LOCKGATE_TOKEN")?.context(
            "set LOCKGATE_TOKEN; a server's first token is in `admin-token` in its data directory",
        )?;
        // Fails only if a provider is in place already.
        #[allow(
            deprecated,
            reason = "sqlx uses ring too, and the other provider is a long C build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .timeout(PATIENCE)
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Client { http, base, token: token.trim().into(), tenant: self.tenant, json: self.json })
    }
}

impl Client {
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
        let request = self.http.request(method, url).bearer_auth(&self.token);
        match &self.tenant {
            Some(tenant) => request.header("lockgate-tenant", tenant.as_str()),
            None => request,
        }
    }
}

async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let unreachable =
        |error| Failed(format!("no answer from the server: {:#}", anyhow::Error::new(error)));
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body = response.bytes().await.map_err(unreachable)?;
    if status.is_success() {
        return Ok(serde_json::from_slice(&body)
            .map_err(|error| Failed(format!("the answer is not Lockgate's: {error}")))?);
    }
    let detail = serde_json::from_slice::<Problem>(&body)
        .map_or_else(|_| status.to_string(), |problem| problem.detail);
    if status == StatusCode::BAD_REQUEST {
        bail!(detail);
    }
    Err(Failed(detail).into())
}
