use std::{path::PathBuf, str::FromStr};

/// Where the state is. It has no `Debug`, since a URL may hold a password.
#[derive(Clone)]
#[non_exhaustive]
pub enum Location {
    /// Gone when the store is dropped.
    Memory,
    /// The path of a SQLite database file.
    Sqlite(PathBuf),
    /// A `postgres://` URL.
    Postgres(String),
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, &'static str> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => {
                super::postgres::parse_url(url).map(|_| Self::Postgres(url.into()))
            }
            Some(("sqlite", path)) => match path.strip_prefix("//").unwrap_or(path) {
                "" | ":memory:" => Err("a server needs a file for its database"),
                path if path.contains('?') => Err("a SQLite URL takes no options"),
                path => Ok(Self::Sqlite(path.into())),
            },
            _ => Err("expected postgres://… or sqlite:FILE"),
        }
    }
}
