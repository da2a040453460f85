//! Requests to addresses that a tenant chose. Unless the operator allows it, none may reach the
//! server's own network.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::Pin,
    time::Duration,
};

use lockgate_mcp::Fault;
use oauth2::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{
    Client, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

use crate::{Error, Result, http::body};

/// To connect, and for a whole exchange that should be short.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// Under Node's five seconds. A request on a connection that is just closing may or may not arrive.
const KEPT_ALIVE: Duration = Duration::from_secs(4);
const OAUTH_ANSWER_BYTES_MAX: usize = 256 << 10;

/// Whether the operator lets one kind of request reach private addresses.
#[derive(Clone, Copy)]
pub struct Leave {
    pub is_given: bool,
    pub setting: &'static str,
}

/// For OAuth and OpenID Connect: a client that checks addresses and follows no redirect.
pub struct Guarded<'a>(pub &'a Client);

pub fn install_tls() {
    // Fails only if a provider is in place already.
    #[allow(deprecated, reason = "sqlx uses ring too, and the other provider is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Leave {
    pub fn client(self) -> Result<Client> {
        install_tls();
        // A redirect or a proxy would go round the check, and take a credential along.
        let builder = Client::builder().redirect(Policy::none()).no_proxy().dns_resolver(self);
        let built = builder.connect_timeout(PATIENCE).pool_idle_timeout(KEPT_ALIVE).build();
        built.map_err(|error| Error::Unavailable(format!("no HTTP client: {error}")))
    }

    /// An address written as numbers is checked here, and a name each time that it is resolved.
    pub fn checked_url(self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected an http:// or https:// URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it may not hold a user or a password".into());
        }
        self.permit(url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse())
            .map(|()| url)
    }

    /// For a URL that is being set, and that a credential or a call's arguments will go to. It also
    /// resolves its name now, so that a mistake shows when it is made.
    pub async fn resolved_url(self, text: &str) -> Result<Url, String> {
        let url = self.checked_url(text)?;
        if let Some(name) = url.domain().filter(|_| !self.is_given) {
            self.permit(lookup(name).await.into_iter().flatten().map(|address| address.ip()))?;
        }
        self.require_tls(&url)?;
        Ok(url)
    }

    /// Without the setting only public addresses are reached, so plain HTTP would cross the internet.
    fn require_tls(self, url: &Url) -> Result<(), String> {
        if self.is_given || url.scheme() == "https" {
            return Ok(());
        }
        Err(format!("expected https://, since plain HTTP is only for `{}`", self.setting))
    }

    fn permit(self, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), String> {
        if self.is_given || addresses.into_iter().all(is_public) {
            return Ok(());
        }
        Err(format!("not a public address, and `{}` is off", self.setting))
    }
}

impl Resolve for Leave {
    fn resolve(&self, name: Name) -> Resolving {
        let leave = *self;
        Box::pin(async move {
            let found = lookup(name.as_str()).await?;
            leave.permit(found.iter().map(SocketAddr::ip))?;
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

impl<'c> AsyncHttpClient<'c> for Guarded<'_> {
    type Error = Fault;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, Fault>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut request =
                reqwest::Request::try_from(request).map_err(|error| Fault::from(&error))?;
            *request.timeout_mut() = Some(PATIENCE);
            let response = self.0.execute(request).await.map_err(|error| Fault::from(&error))?;
            let (status, headers) = (response.status(), response.headers().clone());
            let mut answer = HttpResponse::new(body(response, OAUTH_ANSWER_BYTES_MAX).await?);
            (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
            Ok(answer)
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

#[cfg(test)]
mod tests {
    use super::Leave;

    fn checked_url(text: &str, is_given: bool) -> Result<reqwest::Url, String> {
        Leave { is_given, setting: "leave" }.checked_url(text)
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
        for (scheme, is_given, is_permitted) in
            [("https", false, true), ("http", false, false), ("http", true, true)]
        {
            let url = format!("{scheme}://example.com/").parse().unwrap();
            let leave = Leave { is_given, setting: "leave" };
            assert_eq!(leave.require_tls(&url).is_ok(), is_permitted, "{url}");
        }
        assert!(checked_url("https://user:secret@example.com/", true).is_err());
        assert!(checked_url("ftp://example.com/", true).is_err());
    }
}
