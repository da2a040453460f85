//! Where a server listens, and what protects the tokens on their way there.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use lockgate_server::Tls;
use tokio::net::{TcpListener, lookup_host};

use crate::{
    Failed,
    settings::{Settings, is_set},
};

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
    pub url: String,
}

impl Listener {
    pub async fn open(settings: &Settings) -> Result<Self> {
        let tls = tls(settings)?;
        let addresses = resolve(&settings.listen).await?;
        ensure!(
            tls.is_some() || settings.behind_tls_proxy || is_loopback(&addresses),
            "{} is not on loopback, so plain HTTP would expose tokens: give --tls-cert and --tls-key, \
             or --behind-tls-proxy if a proxy ends TLS",
            settings.listen
        );
        Self::bind(&settings.listen, &addresses, tls).await
    }

    /// For a server that has no settings, and so no certificate.
    pub async fn on_loopback(address: &str) -> Result<Self> {
        let addresses = resolve(address).await?;
        ensure!(
            is_loopback(&addresses),
            "{address} is not on loopback, so plain HTTP would expose tokens: use a tunnel, such as `ssh -L`"
        );
        Self::bind(address, &addresses, None).await
    }

    async fn bind(address: &str, resolved: &[SocketAddr], tls: Option<Tls>) -> Result<Self> {
        let socket =
            TcpListener::bind(resolved).await.map_err(|error| cannot_listen(address, &error))?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        Ok(Self { url: format!("{scheme}://{}", socket.local_addr()?), socket, tls })
    }
}

fn tls(settings: &Settings) -> Result<Option<Tls>> {
    match (is_set(&settings.tls_cert), is_set(&settings.tls_key)) {
        (false, false) => return Ok(None),
        (true, false) => bail!("tls_key: is missing, though tls_cert is set"),
        (false, true) => bail!("tls_cert: is missing, though tls_key is set"),
        (true, true) => {}
    }
    ensure!(
        !settings.public_url.to_ascii_lowercase().starts_with("http://"),
        "public_url: must start with https://, since the server speaks TLS"
    );
    Ok(Some(Tls::watch(&settings.tls_cert, &settings.tls_key)?))
}

async fn resolve(address: &str) -> Result<Vec<SocketAddr>> {
    Ok(lookup_host(address).await.map_err(|error| cannot_listen(address, &error))?.collect())
}

fn is_loopback(addresses: &[SocketAddr]) -> bool {
    addresses.iter().all(|address| address.ip().to_canonical().is_loopback())
}

fn cannot_listen(address: &str, error: &std::io::Error) -> Failed {
    Failed(format!("cannot listen on {address}: {error}"))
}
