//! Reads a database's URL.

use std::net::IpAddr;

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::StoreError;

/// A server on another machine must prove its name, unless the URL has an `sslmode`.
pub fn parse_url(url: &str) -> Result<PgConnectOptions, &'static str> {
    const INVALID: &str = "not a valid PostgreSQL URL";
    let url = Url::parse(url).map_err(|_| INVALID)?;
    let options = PgConnectOptions::from_url(&url).map_err(|_| INVALID)?;
    let options = options.disable_statement_logging();
    let names_mode = url.query_pairs().any(|(key, _)| key == "sslmode" || key == "ssl-mode");
    Ok(if names_mode || is_local(&url, &options) {
        options
    } else {
        options.ssl_mode(PgSslMode::VerifyFull)
    })
}

fn is_local(url: &Url, options: &PgConnectOptions) -> bool {
    if options.get_socket().is_some() || options.get_host().starts_with('/') {
        return true;
    }
    // Where there is a `hostaddr`, the connection goes there, whatever the host is called.
    let address = url.query_pairs().filter(|(key, _)| key == "hostaddr").last();
    let address = address.map(|(_, value)| value.into_owned());
    let address = address.or_else(|| std::env::var("PGHOSTADDR").ok());
    let host = address.as_deref().unwrap_or(options.get_host());
    let number = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || number.is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// Adds the remedy to a failure of TLS. rustls reports a bad certificate as invalid data.
pub fn explain_tls(error: sqlx::Error) -> StoreError {
    let is_of_tls = match &error {
        sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::InvalidData,
        other => matches!(other, sqlx::Error::Tls(_)),
    };
    if !is_of_tls {
        return error.into();
    }
    StoreError::Failed(format!(
        "{error}; in the database's URL, name its CA with `sslrootcert=FILE`, or choose another `sslmode`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_host_or_the_url_itself_waives_the_certificate() {
        for (url, is_verified) in [
            ("postgres://db.example.com/lockgate", true),
            ("postgres://10.0.0.7/lockgate", true),
            ("postgres://localhost.example.com/lockgate", true),
            ("postgres://localhost/lockgate?host=db.example.com", true),
            ("postgres://localhost/lockgate?hostaddr=10.0.0.7", true),
            ("postgres://db.example.com/lockgate?sslrootcert=ca.pem", true),
            ("postgres://db.example.com/lockgate?sslmode=require", false),
            ("postgres://db.example.com/lockgate?sslmode=disable", false),
            ("postgres://localhost/lockgate", false),
            ("postgres://127.0.0.2/lockgate", false),
            ("postgres://[::1]/lockgate", false),
            ("postgres:///lockgate?host=/run/postgresql", false),
        ] {
            let mode = parse_url(url).unwrap().get_ssl_mode();
            assert_eq!(matches!(mode, PgSslMode::VerifyFull), is_verified, "{url}");
        }
    }
}
