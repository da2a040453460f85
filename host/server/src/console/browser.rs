//! The host and origin checks that a request must pass before its session cookie is trusted.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use lockgate_api::Error;
use url::{Host, Url};

use crate::{console::Session, problem::Problem};

/// This header holds the session's key. No other site can set it, because no CORS preflight is ever
/// answered.
const KEY_HEADER: &str = "lockgate-console";

pub const SESSION: &str = "session";

/// The address at which a browser has the console.
pub struct Site {
    is_secure: bool,
    /// Absent for the default port of HTTPS.
    port: Option<u16>,
}

/// Prevents DNS rebinding, by refusing a host name that someone else could have pointed at this
/// server. An IP address cannot be rebound.
pub fn check_host(public_url: &str, headers: &HeaderMap) -> Result<Url, Problem> {
    let host = headers.get(header::HOST).and_then(|value| value.to_str().ok());
    let url = host
        .filter(|host| !host.contains(['@', '/', '\\']))
        .and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let public = Url::parse(public_url).ok();
    let is_ours = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => {
            name == "localhost" || public.as_ref().and_then(Url::domain) == Some(name)
        }
        numbers => numbers.is_some(),
    };
    url.filter(is_ours).ok_or_else(|| {
        let detail = "the console is not served under this name; set `public_url` to the address that browsers use";
        Problem::new(StatusCode::MISDIRECTED_REQUEST, "misdirected", detail)
    })
}

/// Returns the request's session, or `None` if the request does not claim to come from the console.
pub fn session_of(public_url: &str, headers: &HeaderMap) -> Result<Option<Session>, Problem> {
    let Some(key) = headers.get(KEY_HEADER) else { return Ok(None) };
    let cookie =
        Site::of(public_url, headers)?.cookie(headers, SESSION).ok_or(Error::Unauthenticated)?;
    Ok(Some(Session { cookie: cookie.into(), key: key.to_str().unwrap_or_default().into() }))
}

impl Site {
    /// Fails unless one of the console's own pages made the request.
    pub fn of(public_url: &str, headers: &HeaderMap) -> Result<Self, Problem> {
        let host = check_host(public_url, headers)?;
        let public = Url::parse(public_url).ok();
        let secure = public.as_ref().filter(|url| url.scheme() == "https");
        // Over TLS, the console may also be opened under another of the server's own names.
        let over_tls = secure.and_then(|_| {
            Url::parse(&format!("https://{}", headers.get(header::HOST)?.to_str().ok()?)).ok()
        });
        // A page that came in the clear could have been rewritten on the way, except on loopback.
        let in_the_clear = Some(&host).filter(|host| secure.is_none() || is_loopback(host));
        let is_own = |origin: &HeaderValue| {
            [in_the_clear, over_tls.as_ref(), public.as_ref()]
                .into_iter()
                .flatten()
                .any(|url| *origin == url.origin().ascii_serialization())
        };
        if !headers.contains_key(KEY_HEADER)
            || !headers.get(header::ORIGIN).is_none_or(is_own)
            || headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin")
        {
            let detail =
                "this request did not come from the console; behind a proxy, set `public_url`";
            return Err(Error::Forbidden(detail.into()).into());
        }
        Ok(Self {
            is_secure: secure.is_some(),
            port: secure.map_or(host.port_or_known_default(), Url::port),
        })
    }

    pub fn cookie<'a>(&self, headers: &'a HeaderMap, purpose: &str) -> Option<&'a str> {
        let name = self.cookie_name(purpose);
        let lists = headers.get_all(header::COOKIE).iter();
        let mut pairs = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b';'));
        pairs.find_map(|pair| {
            str::from_utf8(pair).ok()?.trim().strip_prefix(&name)?.strip_prefix('=')
        })
    }

    pub fn set_cookie(
        &self,
        purpose: &str,
        value: &str,
        seconds: u64,
    ) -> (header::HeaderName, String) {
        let (name, secure) =
            (self.cookie_name(purpose), if self.is_secure { "; Secure" } else { "" });
        (
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"),
        )
    }

    /// The name includes the port, since a browser shares cookies among all the ports of a host.
    fn cookie_name(&self, purpose: &str) -> String {
        let prefix = if self.is_secure { "__Host-" } else { "" };
        let port = self.port.map(|port| format!("-{port}")).unwrap_or_default();
        format!("{prefix}lockgate-{purpose}{port}")
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC: &str = "https://gate.example";

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (header::HeaderName::from_static(name), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn a_host_is_the_public_name_localhost_or_an_address() {
        for (host, is_ours) in [
            ("GATE.example:8484", true),
            ("gate.example.net", false),
            ("localhost:1", true),
            ("a.localhost", false),
            ("192.0.2.1", true),
            ("[::1]:8484", true),
            ("other.example@localhost", false),
            ("localhost/other", false),
            ("", false),
        ] {
            assert_eq!(check_host(PUBLIC, &headers(&[("host", host)])).is_ok(), is_ours, "{host}");
        }
    }

    #[test]
    fn with_tls_a_plain_http_origin_is_trusted_only_on_loopback() {
        for (public, host, origin, is_trusted) in [
            (PUBLIC, "gate.example", PUBLIC, true),
            (PUBLIC, "gate.example", "http://gate.example", false),
            (PUBLIC, "192.0.2.1", "https://192.0.2.1", true),
            (PUBLIC, "192.0.2.1", "http://192.0.2.1", false),
            ("", "192.0.2.1", "http://192.0.2.1", true),
            (PUBLIC, "localhost:1", "http://localhost:1", true),
            (PUBLIC, "localhost:1", "http://localhost:2", false),
            (PUBLIC, "localhost:1", "null", false),
        ] {
            let headers = headers(&[("host", host), ("origin", origin), (KEY_HEADER, "key")]);
            assert_eq!(Site::of(public, &headers).is_ok(), is_trusted, "{public} {host} {origin}");
        }
    }

    #[test]
    fn a_cookie_is_found_only_under_its_whole_name() {
        let headers = headers(&[("cookie", "lockgate-session-800=a; lockgate-session-80=b")]);
        for (is_secure, port, expected) in
            [(false, 80, Some("b")), (false, 8, None), (true, 80, None)]
        {
            assert_eq!(
                Site { is_secure, port: Some(port) }.cookie(&headers, SESSION),
                expected,
                "{port}"
            );
        }
    }
}
