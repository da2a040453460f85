//! Requests to addresses that a tenant chose. Unless the operator allows it, none may reach the
//! server's own network.

use std::{
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use reqwest::{
    Client, Url,
    dns::{Addrs, Name, Resolve, Resolving},
    redirect::Policy,
};

pub const PATIENCE: Duration = Duration::from_secs(15);
const NOT_PUBLIC: &str = "not a public address, and `webhooks_to_private_addresses` is off";

pub fn client(private_is_allowed: bool) -> reqwest::Result<Client> {
    // Fails only if a provider is in place already.
    #[allow(deprecated, reason = "sqlx uses ring too, and the other provider is a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect or a proxy would go round the check.
    let builder = Client::builder().timeout(PATIENCE).redirect(Policy::none()).no_proxy();
    if private_is_allowed { builder } else { builder.dns_resolver(PublicOnly) }.build()
}

/// An address written as numbers is checked here, and a name each time that it is resolved.
pub fn checked_url(text: &str, private_is_allowed: bool) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected an http:// or https:// URL")?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it may not hold a user or a password");
    }
    match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
        Ok(address) if !private_is_allowed && !is_public(address) => Err(NOT_PUBLIC),
        _ => Ok(url),
    }
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if !found.iter().all(|address| is_public(address.ip())) {
                return Err(NOT_PUBLIC.into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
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
    use super::checked_url;

    /// Only parses: nothing is sent.
    #[test]
    fn a_private_address_is_refused_however_it_is_spelled() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "0x7f.1",
            "0.0.0.0",
            "10.0.0.1",
            "100.64.0.1",
            "[::1]",
            "[::ffff:7f00:1]",
            "[fe80::1]",
        ] {
            assert!(checked_url(&format!("http://{host}/"), false).is_err(), "{host}");
            assert!(checked_url(&format!("http://{host}/"), true).is_ok(), "{host}");
        }
        assert!(checked_url("https://example.com/hook", false).is_ok());
        assert!(checked_url("https://user:secret@example.com/", true).is_err());
        assert!(checked_url("ftp://example.com/", true).is_err());
    }
}
