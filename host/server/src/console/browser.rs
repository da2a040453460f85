//! What a request must show before a browser's cookie counts for anything.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use lockgate_api::Error;
use url::{Host, Url};

use crate::{App, console::Session, problem::Problem};

/// Holds the session's key. No other site can set it, because no preflight is ever answered.
const KEY_HEADER: &str = "lockgate-console";

pub const SESSION: &str = "session";

/// The address at which a browser has the console.
pub struct Site {
    is_secure: bool,
    /// Absent where it is that of HTTPS.
    port: Option<u16>,
}

/// Refuses a name that someone else could have pointed at this server. Numbers cannot be rebound.
pub fn check_host(app: &App, headers: &HeaderMap) -> Result<Url, Problem> {
    let host = headers.get(header::HOST).and_then(|value| value.to_str().ok());
    let url = host
        .filter(|host| !host.contains(['@', '/', '\\']))
        .and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let public = Url::parse(app.public_url()).ok();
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

impl Site {
    /// Fails unless one of the console's own pages made the request.
    pub fn of(app: &App, headers: &HeaderMap) -> Result<Self, Problem> {
        let host = check_host(app, headers)?;
        let public = Url::parse(app.public_url()).ok();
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

    /// With the port, since servers on one host share their cookies.
    fn cookie_name(&self, purpose: &str) -> String {
        let prefix = if self.is_secure { "__Host-" } else { "" };
        let port = self.port.map(|port| format!("-{port}")).unwrap_or_default();
        format!("{prefix}lockgate-{purpose}{port}")
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// `None` for a request that does not claim to be the console's.
pub fn session_of(app: &App, headers: &HeaderMap) -> Result<Option<Session>, Problem> {
    let Some(key) = headers.get(KEY_HEADER) else { return Ok(None) };
    let cookie = Site::of(app, headers)?.cookie(headers, SESSION).ok_or(Error::Unauthenticated)?;
    Ok(Some(Session { cookie: cookie.into(), key: key.to_str().unwrap_or_default().into() }))
}
