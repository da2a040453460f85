//! Bundles and modules in OCI registries, with Docker's credentials.

use std::{collections::BTreeMap, fs, net::IpAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::TryStreamExt;
use lockgate_engine::{Package, REGISTRY_PREFIX};
use lockgate_files::write;
use lockgate_gate::{Digest, GuestLimits};
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::OciDistributionError,
    manifest::{OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest},
    secrets::RegistryAuth,
};
use reqwest::header::HeaderValue;

const ARTIFACT_TYPE: &str = "application/vnd.lockgate.bundle.v1";
const CONFIG_TYPE: &str = "application/vnd.lockgate.bundle.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.lockgate.bundle.v1.tar";
const WASM_LAYER_TYPE: &str = "application/wasm";
const TITLE: &str = "org.opencontainers.image.title";
const MANIFEST_BYTES_MAX: usize = 4 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// A registry or Docker's credential helper failed. Another try may succeed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RegistryFailed(String);

/// Reaches the registries that bundles and their modules are kept in.
#[derive(Clone)]
pub struct Registries {
    plain_http: Vec<String>,
    /// Holds pinned modules and their manifests, by digest.
    cache: Option<PathBuf>,
    limits: GuestLimits,
}

/// One repository, at one tag or digest.
pub struct Artifact {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
    manifest_url: String,
    shown: String,
    limits: GuestLimits,
}

impl Registries {
    /// `plain_http` names the registries to reach without TLS, besides those on loopback.
    /// `cache_dir` is that of compiled policies.
    pub fn new(plain_http: Vec<String>, cache_dir: Option<PathBuf>, limits: GuestLimits) -> Self {
        // Downloads go beside the compiled code, since wasmtime prunes that directory.
        Self { plain_http, cache: cache_dir.map(|dir| dir.with_added_extension("oci")), limits }
    }

    /// The limits on the size of a bundle and of its modules.
    pub fn limits(&self) -> &GuestLimits {
        &self.limits
    }

    /// Reads the credentials, which may run a helper program.
    pub fn open(&self, text: &str) -> Result<Artifact> {
        let reference = parse(text)?;
        let registry = reference.resolve_registry();
        let is_plain =
            is_loopback(registry) || self.plain_http.iter().any(|named| named == registry);
        lockgate_runtime::outbound::install_tls();
        let config = ClientConfig {
            protocol: if is_plain { ClientProtocol::Http } else { ClientProtocol::Https },
            use_monolithic_push: true,
            read_timeout: Some(IDLE_TIMEOUT),
            connect_timeout: Some(IDLE_TIMEOUT),
            user_agent: concat!("lockgate/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        let (client, auth) = (Client::try_from(config)?, credentials(registry)?);
        let (scheme, target) = (
            if is_plain { "http" } else { "https" },
            reference.digest().or(reference.tag()).unwrap_or("latest"),
        );
        let manifest_url =
            format!("{scheme}://{registry}/v2/{}/manifests/{target}", reference.repository());
        Ok(Artifact {
            client,
            reference,
            auth,
            manifest_url,
            shown: text.into(),
            limits: self.limits,
        })
    }

    /// The component in a Wasm OCI artifact that is named by its digest.
    pub fn module(&self, text: &str) -> Result<Vec<u8>, String> {
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(self.fetch_module(text))
        };
        // Bundles are read by code that blocks, which may be inside another runtime.
        let fetched = std::thread::scope(|scope| scope.spawn(fetch).join());
        fetched
            .unwrap_or_else(|_| Err(anyhow!("the download failed")))
            .map_err(|error| format!("{error:#}"))
    }

    async fn fetch_module(&self, text: &str) -> Result<Vec<u8>> {
        let pin = parse(text)?.digest().unwrap_or_default().parse()?;
        let manifest = self.cached(pin, async || self.open(text)?.manifest().await).await?;
        let layer = only_layer(&manifest)?;
        ensure!(
            layer.media_type == WASM_LAYER_TYPE,
            "not a Wasm artifact: its layer is not `{WASM_LAYER_TYPE}`"
        );
        let download = async || self.open(text)?.download(&layer, self.limits.module_bytes).await;
        self.cached(layer.digest.parse()?, download).await
    }

    async fn cached(
        &self,
        digest: Digest,
        fetch: impl AsyncFnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let file = self.cache.as_ref().map(|dir| dir.join(digest.to_string().replace(':', "-")));
        let kept = file.as_ref().and_then(|file| fs::read(file).ok());
        if let Some(bytes) = kept.filter(|bytes| Digest::of(bytes) == digest) {
            return Ok(bytes);
        }
        let bytes = fetch().await?;
        ensure!(Digest::of(&bytes) == digest, "the registry sent other bytes than {digest}");
        // A cache that cannot be written costs only another download.
        drop(file.map(|file| write::replace(&file, &bytes)));
        Ok(bytes)
    }
}

impl Artifact {
    /// Returns the reference, pinned to what was pushed.
    pub async fn push(&self, package: &Package) -> Result<String> {
        let bundle = package.bundle.reference();
        // The config is the bundle's own manifest, so the registry shows the bundle's digest.
        let (config, archive) = (package.bundle.blob(&bundle.digest).to_vec(), package.pack()?);
        let describe = |media_type: &str, bytes: &[u8]| OciDescriptor {
            media_type: media_type.into(),
            digest: Digest::of(bytes).to_string(),
            size: bytes.len() as i64,
            ..OciDescriptor::default()
        };
        let title = BTreeMap::from([(TITLE.into(), format!("{}.tar", bundle.name))]);
        let manifest = OciImageManifest {
            media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
            artifact_type: Some(ARTIFACT_TYPE.into()),
            config: describe(CONFIG_TYPE, &config),
            layers: vec![OciDescriptor {
                annotations: Some(title),
                ..describe(LAYER_TYPE, &archive)
            }],
            ..OciImageManifest::default()
        };
        let (manifest, reference) = (serde_json::to_vec(&manifest)?, &self.reference);
        let pinned = format!(
            "{REGISTRY_PREFIX}{}/{}@{}",
            reference.registry(),
            reference.repository(),
            Digest::of(&manifest)
        );
        let upload = async {
            self.client.auth(reference, &self.auth, RegistryOperation::Push).await?;
            for bytes in [config, archive] {
                let digest = Digest::of(&bytes).to_string();
                self.client.push_blob(reference, bytes, &digest).await?;
            }
            self.client
                .push_manifest_raw(
                    reference,
                    manifest,
                    HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE),
                )
                .await
        };
        upload.await.map_err(|error| self.failed(error))?;
        Ok(pinned)
    }

    /// Fetches the manifest with a request of our own, since the library would read a manifest of any size.
    pub async fn manifest(&self) -> Result<Vec<u8>> {
        let token = self
            .client
            .auth(&self.reference, &self.auth, RegistryOperation::Pull)
            .await
            .map_err(|error| self.failed(error))?;
        let request = reqwest::Client::builder()
            .timeout(IDLE_TIMEOUT)
            .build()?
            .get(&self.manifest_url)
            .header("accept", OCI_IMAGE_MEDIA_TYPE);
        let request = match (token, &self.auth) {
            (Some(token), _) => request.bearer_auth(token),
            (None, RegistryAuth::Basic(user, password)) => request.basic_auth(user, Some(password)),
            _ => request,
        };
        let (mut response, mut bytes) =
            (request.send().await.map_err(|error| self.failed(error.into()))?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(error.into()))? {
            bytes.extend_from_slice(&chunk);
            ensure!(
                bytes.len() <= MANIFEST_BYTES_MAX,
                "{}: the manifest is past the size limit of {MANIFEST_BYTES_MAX} bytes",
                self.shown
            );
        }
        if !response.status().is_success() {
            let (code, url, message) = (
                response.status().as_u16(),
                self.manifest_url.clone(),
                String::from_utf8_lossy(&bytes).into(),
            );
            return Err(self.failed(OciDistributionError::ServerError { code, url, message }));
        }
        let is_as_pinned =
            self.reference.digest().is_none_or(|pin| pin == Digest::of(&bytes).to_string());
        ensure!(
            is_as_pinned,
            RegistryFailed(format!("{}: the registry sent another manifest", self.shown))
        );
        Ok(bytes)
    }

    /// The packed bundle that `manifest` describes.
    pub async fn archive(&self, manifest: &[u8]) -> Result<Vec<u8>> {
        let layer = only_layer(manifest).with_context(|| self.shown.clone())?;
        self.download(&layer, Package::bytes_max(&self.limits)).await
    }

    async fn download(&self, layer: &OciDescriptor, bytes_max: usize) -> Result<Vec<u8>> {
        let too_large = || anyhow!("{}: past the size limit of {bytes_max} bytes", self.shown);
        layer.digest.parse::<Digest>().with_context(|| self.shown.clone())?;
        if usize::try_from(layer.size).is_ok_and(|size| size > bytes_max) {
            return Err(too_large());
        }
        self.client.store_auth_if_needed(self.reference.resolve_registry(), &self.auth).await;
        let download = async {
            // The stream ends in an error unless the bytes have the layer's digest.
            let stream = self.client.pull_blob_stream(&self.reference, layer).await;
            let (mut stream, mut bytes) = (stream.map_err(|error| self.failed(error))?, Vec::new());
            while let Some(chunk) =
                stream.try_next().await.map_err(|error| self.failed(error.into()))?
            {
                if bytes.len() + chunk.len() > bytes_max {
                    return Err(too_large());
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes)
        };
        tokio::time::timeout(DOWNLOAD_TIMEOUT, download).await.map_err(|_| self.too_slow())?
    }

    fn failed(&self, error: OciDistributionError) -> anyhow::Error {
        let is_refusal = matches!(
            error,
            OciDistributionError::UnauthorizedError { .. }
                | OciDistributionError::AuthenticationFailure(_)
                | OciDistributionError::ServerError { code: 401 | 403, .. }
        );
        let hint = if is_refusal {
            format!("; try `docker login {}`", self.reference.registry())
        } else {
            String::new()
        };
        RegistryFailed(format!(
            "{}: {:.500}{hint}",
            self.shown,
            format!("{:#}", anyhow::Error::new(error)).trim()
        ))
        .into()
    }

    fn too_slow(&self) -> RegistryFailed {
        RegistryFailed(format!("{}: the registry takes too long", self.shown))
    }
}

/// The registry must be named: a policy is never fetched from a default one.
fn parse(text: &str) -> Result<Reference> {
    let rest = text.strip_prefix(REGISTRY_PREFIX).unwrap_or_default();
    let reference = rest.parse::<Reference>().ok();
    reference
        .filter(|reference| {
            rest.split_once('/').is_some_and(|(host, _)| host == reference.registry())
        })
        .with_context(|| {
            format!("{text}: expected oci://REGISTRY/REPOSITORY:TAG, or @sha256:… for the tag")
        })
}

fn only_layer(manifest: &[u8]) -> Result<OciDescriptor> {
    let manifest: OciImageManifest =
        serde_json::from_slice(manifest).context("not an OCI manifest")?;
    let [layer] = manifest
        .layers
        .try_into()
        .map_err(|_| anyhow!("the artifact must have exactly one layer"))?;
    Ok(layer)
}

fn is_loopback(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// No error quotes a helper's output, which could hold a secret.
fn credentials(registry: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{ConfigNotFound, HelperFailure, NoCredentialConfigured};
    let config = lockgate_files::variable("DOCKER_CONFIG")?
        .map(PathBuf::from)
        .or_else(|| Some(lockgate_files::home_dir()?.join(".docker")));
    if !config.is_some_and(|dir| dir.join("config.json").exists()) {
        return Ok(RegistryAuth::Anonymous);
    }
    let server =
        if registry == "index.docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            bail!(
                "Docker has an identity token for {registry}: log in with a user and a password or access token"
            )
        }
        Err(ConfigNotFound | NoCredentialConfigured) => Ok(RegistryAuth::Anonymous),
        // Docker's protocol for credential helpers has no code for this, only these words.
        Err(HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(HelperFailure { helper, .. }) => {
            Err(RegistryFailed(format!("Docker's credential helper `{helper}` failed")).into())
        }
        Err(error) => bail!("Docker's credentials for {registry}: {error}"),
    }
}
