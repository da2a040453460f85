//! Environment variables, and the directories that they name.

use std::{env, path::PathBuf};

use crate::{Error, Result};

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Result<Option<String>> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value
        .map(|value| value.into_string().map_err(|_| Error::VariableNotUtf8(name.into())))
        .transpose()
}

pub fn home_dir() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute())
}

/// Where this user's compiled policies go.
pub fn user_cache_dir() -> Option<PathBuf> {
    let base = named_dir("XDG_CACHE_HOME").or_else(|| Some(named_dir("HOME")?.join(".cache")));
    Some(base?.join("lockgate").join("compiled"))
}

/// Where this user's private server and hooks keep their data.
pub fn user_state_dir() -> Option<PathBuf> {
    let base = named_dir("XDG_STATE_HOME").or_else(|| Some(home_dir()?.join(".local/state")));
    Some(base?.join("lockgate"))
}

fn named_dir(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute())
}
