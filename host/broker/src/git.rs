//! Clones and fetches over smart HTTP, with the credential added here. Nothing else is relayed, so
//! nothing can be pushed.

use std::{io, sync::Arc};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use lockgate_api::{Error, Result};
use lockgate_gate::{ConnectionKind, Name, RunId};
use lockgate_ledger::Redacted;
use lockgate_mcp::Fault;
use lockgate_runtime::{
    Core,
    decide::connection_keys,
    identity::{Action, Caller},
    runs::{Runs, budget},
};
use lockgate_store::Need;
use reqwest::{
    Method, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue},
};

use crate::{
    connections::{Connections, may_use, require_live},
    http::{self, Relayed, upstream_failed},
    scrub::Scrubber,
};

/// Relays a run's clones and fetches.
pub struct GitProxy {
    connections: Arc<Connections>,
    runs: Arc<Runs>,
}

pub enum GitRequest {
    /// `GET info/refs?service=git-upload-pack`
    Advertise,
    /// `POST git-upload-pack`, with this body.
    UploadPack(Bytes),
}

impl GitProxy {
    pub fn new(core: &Core, connections: &Arc<Connections>) -> Arc<Self> {
        Arc::new(Self { connections: Arc::clone(connections), runs: Arc::clone(&core.runs) })
    }

    /// `headers` are the git client's. Only those of the protocol go on.
    pub async fn relay_git(
        &self,
        caller: &Caller,
        run: &RunId,
        name: &Name,
        request: GitRequest,
        headers: &HeaderMap,
    ) -> Result<Relayed> {
        let run = self.runs.run_for(caller, Action::Call, run).await?;
        let mut repositories =
            run.frozen.bindings.iter().filter(|binding| binding.kind == ConnectionKind::Git);
        let names = [name.as_str(), name.as_str().trim_end_matches(".git")];
        let binding = repositories.find(|binding| names.contains(&binding.connection.as_str()));
        let binding = binding.ok_or(Error::NotFound("repository in this run"))?;
        may_use(caller, &run, binding)?;
        let (name, tenant, bound) = (&binding.connection, run.tenant.clone(), binding.clone());
        let needs = connection_keys(&tenant, Some(binding)).into_iter().map(Need::Object).collect();
        let frozen = run.frozen.clone();
        self.runs
            .change(&run, needs, move |tx, now_ms| {
                budget::require_in_time(tx, &frozen, now_ms)?;
                require_live(tx, &tenant, &bound)
                    .map(|()| tx.append(now_ms, Redacted::git_requested(&bound.connection)))
            })
            .await??;

        let credential = self.connections.credential(&run.tenant, name, Some(binding)).await?;
        let (mut request, expected) = match request {
            GitRequest::Advertise => {
                let (client, request) = self
                    .connections
                    .request_to(&credential, Method::GET, &["info", "refs"])?
                    .build_split();
                let mut request =
                    request.map_err(|error| upstream_failed(name, Fault::from(&error)))?;
                request.url_mut().query_pairs_mut().append_pair("service", "git-upload-pack");
                (
                    reqwest::RequestBuilder::from_parts(client, request),
                    "application/x-git-upload-pack-advertisement",
                )
            }
            GitRequest::UploadPack(body) => {
                let request = self
                    .connections
                    .request_to(&credential, Method::POST, &["git-upload-pack"])?
                    .body(body);
                (
                    request.header(CONTENT_TYPE, "application/x-git-upload-pack-request"),
                    "application/x-git-upload-pack-result",
                )
            }
        };
        request = request.headers(http::only(headers, &["git-protocol", "content-encoding"]));
        let request =
            request.header("user-agent", concat!("git/lockgate-", env!("CARGO_PKG_VERSION")));
        let fault = match request.send().await {
            Err(error) => Fault::from(&error),
            Ok(response) if response.status() != StatusCode::OK => {
                Fault::of_status(response.status().as_u16())
            }
            Ok(response) if http::has_type(response.headers(), expected) => {
                let headers = [(CONTENT_TYPE, expected), (CACHE_CONTROL, "no-cache")];
                return Ok(Relayed {
                    status: StatusCode::OK,
                    headers: headers
                        .map(|(name, value)| (name, HeaderValue::from_static(value)))
                        .into_iter()
                        .collect(),
                    body: scrubbed(response, Arc::clone(&credential.scrubber), caller.clone())
                        .boxed(),
                });
            }
            Ok(_) => Fault::new("its answer is not git's smart HTTP"),
        };
        Err(upstream_failed(
            name,
            self.connections.note_fault(&run.tenant, &credential, fault).await,
        ))
    }
}

/// `caller` holds this request's place among those in flight until the last byte.
fn scrubbed(
    response: Response,
    scrubber: Arc<Scrubber>,
    caller: Caller,
) -> impl stream::Stream<Item = io::Result<Bytes>> {
    stream::try_unfold(Some((response, Vec::new(), scrubber, caller)), |state| async move {
        let Some((mut response, mut ready, scrubber, caller)) = state else { return Ok(None) };
        let Some(chunk) =
            response.chunk().await.map_err(|error| io::Error::other(Fault::from(&error)))?
        else {
            return Ok(Some((ready.into(), None)));
        };
        ready.extend_from_slice(&chunk);
        let doubtful = scrubber.overwrite(&mut ready);
        let held = ready.split_off(ready.len() - doubtful);
        Ok(Some((ready.into(), Some((response, held, scrubber, caller)))))
    })
}
