//! TLS, with a certificate that follows its files.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::TcpStream,
    task::spawn_blocking,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// The first byte that a TLS client sends.
const HANDSHAKE_RECORD: u8 = 0x16;
const NOT_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\nconnection: close\r\n\r\n\
    {\"type\":\"urn:lockgate:problem:invalid\",\"title\":\"Bad Request\",\"status\":400,\
    \"detail\":\"this port speaks TLS, so its URL starts with https://\"}";

/// A certificate chain and its key, in PEM files. Clones share what was last loaded.
#[derive(Clone)]
pub struct Tls {
    files: Arc<Files>,
    config: Arc<RwLock<Arc<ServerConfig>>>,
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

/// What the files held.
#[derive(Clone, PartialEq)]
struct Pem {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    /// Loads the files, and again whenever they change for as long as a clone lives.
    pub fn watch(certificate: &Path, key: &Path) -> io::Result<Self> {
        let files = Arc::new(Files { certificate: certificate.into(), key: key.into() });
        let pem = files.read().map_err(io::Error::other)?;
        let config = files.parse(&pem).map_err(io::Error::other)?;
        let tls = Self { files, config: Arc::new(RwLock::new(config)) };
        tokio::spawn(tls.clone().keep_reloading(pem));
        Ok(tls)
    }

    /// `None` if the handshake fails, which is the client's to report.
    pub(super) async fn accept(&self, mut stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let mut first = [0];
        stream.peek(&mut first).await.ok()?;
        if first != [HANDSHAKE_RECORD] {
            stream.write_all(NOT_TLS).await.ok()?;
            stream.shutdown().await.ok()?;
            // Closing with the request unread would reset the connection, and lose the answer.
            drop(copy(&mut stream, &mut sink()).await);
            return None;
        }
        let config = Arc::clone(&self.config.read().unwrap_or_else(PoisonError::into_inner));
        TlsAcceptor::from(config).accept(stream).await.ok()
    }

    /// Compares contents, which also catches a swapped link or a preserved time of change.
    async fn keep_reloading(self, loaded: Pem) {
        let mut seen = Ok(loaded);
        while Arc::strong_count(&self.config) > 1 {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let files = Arc::clone(&self.files);
            let Ok(read) = spawn_blocking(move || files.read()).await else { break };
            if read == seen {
                continue;
            }
            match read.clone().and_then(|pem| self.files.parse(&pem)) {
                Ok(config) => {
                    *self.config.write().unwrap_or_else(PoisonError::into_inner) = config;
                    tracing::info!("loaded a new certificate");
                }
                Err(problem) => tracing::warn!("keeping the previous certificate: {problem}"),
            }
            seen = read;
        }
    }
}

impl Files {
    fn read(&self) -> Result<Pem, String> {
        let read = |path| std::fs::read(path).map_err(|error| in_file(path, error));
        Ok(Pem { certificate: read(&self.certificate)?, key: read(&self.key)? })
    }

    fn parse(&self, pem: &Pem) -> Result<Arc<ServerConfig>, String> {
        let chain = CertificateDer::pem_slice_iter(&pem.certificate).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| in_file(&self.certificate, "expected PEM certificates"))?;
        let key = PrivateKeyDer::from_pem_slice(&pem.key)
            .map_err(|_| in_file(&self.key, "expected a PEM private key, with no passphrase"))?;
        lockgate_runtime::outbound::install_tls();
        let provider = CryptoProvider::get_default().ok_or("TLS has no cryptography provider")?;
        let config = ServerConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| {
            let (certificate, key) = (self.certificate.display(), self.key.display());
            match error {
                rustls::Error::InconsistentKeys(_) => {
                    format!("{key} is not the key of {certificate}")
                }
                error => format!("{certificate} and {key}: {error}"),
            }
        })?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config))
    }
}

fn in_file(path: &Path, problem: impl std::fmt::Display) -> String {
    format!("{}: {problem}", path.display())
}
