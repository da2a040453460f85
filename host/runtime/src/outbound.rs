//! Requests to addresses that a tenant chose. Unless the operator allows it, none may reach the
//! server's own network.

use std::{
    error::Error as _,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::OnceLock,
    time::Duration,
};

use lockgate_api::{Error, Result};
use reqwest::{
    Client, Response, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

/// To connect, and for a whole exchange that should be short.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// Under Node's five seconds. A request on a connection that is just closing may or may not arrive.
const KEPT_ALIVE: Duration = Duration::from_secs(4);

/// Whether the operator lets one kind of request reach private addresses.
#[derive(Clone, Copy)]
pub enum PrivateAddresses {
    Allow,
    /// An error names the setting that would allow them.
    Refuse {
        setting: &'static str,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("{}", cause_of(.0))]
    Transport(reqwest::Error),
    #[error("its answer is past the limit of {0} bytes")]
    TooLarge(usize),
}

pub fn install_tls() {
    // Fails only if a provider is in place already.
    #[allow(deprecated, reason = "sqlx uses ring too, and the other provider is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl PrivateAddresses {
    /// As the operator's `setting` says.
    pub fn allowed_if(is_set: bool, setting: &'static str) -> Self {
        if is_set { Self::Allow } else { Self::Refuse { setting } }
    }

    pub fn client(self) -> Result<Client> {
        install_tls();
        // A redirect or a proxy would go round the check, and take a credential along.
        let builder = Client::builder().redirect(Policy::none()).no_proxy().dns_resolver(self);
        let built = builder.connect_timeout(REQUEST_TIMEOUT).pool_idle_timeout(KEPT_ALIVE).build();
        built.map_err(|error| Error::Unavailable(format!("no HTTP client: {error}").into()))
    }

    /// An address written as numbers is checked here, and a name each time that it is resolved.
    pub fn checked_url(self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected an http:// or https:// URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it may not hold a user or a password".into());
        }
        self.check(url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse())
            .map(|()| url)
    }

    /// For a URL that is being set, and that a credential or a call's arguments will go to. It also
    /// resolves its name now, so that a mistake shows when it is made.
    pub async fn resolved_url(self, text: &str) -> Result<Url, String> {
        let url = self.checked_url(text)?;
        if let Some(name) = url.domain().filter(|_| !matches!(self, Self::Allow)) {
            self.check(lookup(name).await.into_iter().flatten().map(|address| address.ip()))?;
        }
        self.require_tls(&url)?;
        Ok(url)
    }

    /// Without the setting only public addresses are reached, so plain HTTP would cross the internet.
    fn require_tls(self, url: &Url) -> Result<(), String> {
        match self {
            Self::Refuse { setting } if url.scheme() != "https" => {
                Err(format!("expected https://, since plain HTTP is only for `{setting}`"))
            }
            _ => Ok(()),
        }
    }

    fn check(self, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), String> {
        match self {
            Self::Refuse { setting } if !addresses.into_iter().all(is_public) => {
                Err(format!("not a public address, and `{setting}` is off"))
            }
            _ => Ok(()),
        }
    }

    /// The client in `cell`. It is built when first needed, since reading the system's certificates takes time.
    pub fn client_in(self, cell: &OnceLock<Client>) -> Result<&Client> {
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let client = self.client()?;
        Ok(cell.get_or_init(|| client))
    }
}

impl Resolve for PrivateAddresses {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = *self;
        Box::pin(async move {
            let found = lookup(name.as_str()).await?;
            addresses.check(found.iter().map(SocketAddr::ip))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

async fn lookup(name: &str) -> std::io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        // Global unicast, less the ranges that tunnel to an IPv4 address.
        IpAddr::V6(address) => {
            matches!(address.segments(), [0x2001, 0x200..=0xffff, ..] | [0x2003..=0x3fff, ..])
        }
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let reserved = matches!(
        address.octets(),
        [0 | 224..=255, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..]
    );
    !(reserved || address.is_loopback() || address.is_private() || address.is_link_local())
}

pub async fn bounded_body(mut response: Response, bytes_max: usize) -> Result<Vec<u8>, BodyError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(BodyError::Transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > bytes_max {
            return Err(BodyError::TooLarge(bytes_max));
        }
    }
    Ok(body)
}

/// The root cause, which leaves out the URL, since its path may be a secret.
pub(crate) fn cause_of(error: &reqwest::Error) -> String {
    let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    root.map_or("the request failed".into(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::PrivateAddresses;

    fn checked_url(text: &str, is_allowed: bool) -> Result<reqwest::Url, String> {
        PrivateAddresses::allowed_if(is_allowed, "setting").checked_url(text)
    }

    /// Only parses: nothing is sent.
    #[test]
    fn a_private_address_is_refused_however_it_is_spelled() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "10.0.0.1",
            "172.16.0.1",
            "192.168.0.1",
            "169.254.0.1",
            "[fd00::1]",
            "100.64.0.1",
            "[::1]",
            "[::ffff:7f00:1]",
            "[fe80::1]",
        ] {
            assert!(checked_url(&format!("http://{host}/"), false).is_err(), "{host}");
            assert!(checked_url(&format!("http://{host}/"), true).is_ok(), "{host}");
        }
        assert!(checked_url("https://example.com/hook", false).is_ok());
        for (scheme, is_allowed, is_permitted) in
            [("https", false, true), ("http", false, false), ("http", true, true)]
        {
            let url = format!("{scheme}://example.com/").parse().unwrap();
            let addresses = PrivateAddresses::allowed_if(is_allowed, "setting");
            assert_eq!(addresses.require_tls(&url).is_ok(), is_permitted, "{url}");
        }
        assert!(checked_url("https://user:secret@example.com/", true).is_err());
        assert!(checked_url("ftp://example.com/", true).is_err());
    }
}
