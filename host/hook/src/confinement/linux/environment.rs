//! Takes credentials out of a confined command's environment.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    process::Command,
};

use crate::confinement::{credentials::url_user, git::read_text};

const SECRET_WORDS: [&str; 12] = [
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "PASSPHRASE",
    "KEY",
    "CREDENTIALS",
    "AUTH",
    "PAT",
    "DSN",
];
const SECRET_ENDINGS: [&str; 4] = ["TOKEN", "SECRET", "PASSWORD", "APIKEY"];
/// These lead to the machine's own services and directories.
const UNREACHABLE: [&str; 7] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "SSH_AUTH_SOCK",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",
];

/// Returns the names of the secrets that it removed.
pub fn restrict(command: &mut Command, masked: &BTreeSet<PathBuf>, is_online: bool) -> Vec<String> {
    // Gemini and direnv load a project's `.env` into the environment.
    let assignments: Vec<_> = masked.iter().flat_map(|file| variables(file)).collect();
    let mut removed = Vec::new();
    for (name, value) in env::vars_os() {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        // Without a network, a proxy would only keep tests from their own servers.
        if upper.ends_with("_PROXY") {
            if !is_online {
                command.env_remove(name);
            }
        } else if UNREACHABLE.contains(&&*upper) || upper.starts_with("LOCKGATE_") {
            command.env_remove(name);
        } else if is_secret(&upper, &value.to_string_lossy())
            || is_among(&assignments, &name.to_string_lossy(), &value.to_string_lossy())
        {
            removed.push(name.to_string_lossy().into());
            command.env_remove(name);
        } else if upper.starts_with("GIT_CONFIG_VALUE_")
            && value.to_string_lossy().to_ascii_lowercase().contains("authorization")
        {
            // Git refuses to run if one of these is missing.
            command.env(name, "");
        }
    }
    command.env("TMPDIR", "/tmp").env_remove("TMP").env_remove("TEMP");
    removed
}

/// What a file such as `.env` sets: each name, and the rest of its line.
pub fn variables(file: &Path) -> Vec<(String, String)> {
    if !file.file_name().is_some_and(|name| name.to_string_lossy().contains("env")) {
        return Vec::new();
    }
    let parse = |line: &str| {
        let (left, right) = line.split_once('=')?;
        Some((left.split_whitespace().last()?.into(), right.into()))
    };
    read_text(file).lines().filter_map(parse).collect()
}

fn is_among(assignments: &[(String, String)], name: &str, value: &str) -> bool {
    let start = value.lines().next().unwrap_or_default();
    !matches!(name, "PATH" | "HOME")
        && assignments.iter().any(|(assigned, rest)| assigned == name && rest.contains(start))
}

fn is_secret(name: &str, value: &str) -> bool {
    let has_password = url_user(value).is_some_and(|user| user.contains(':'));
    !name.starts_with("GIT_CONFIG_")
        && (has_password
            || name.split('_').any(|word| SECRET_WORDS.contains(&word))
            || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn a_variable_is_secret_by_its_name_or_by_a_password_in_its_url() {
        for (name, value, expected) in [
            ("GH_TOKEN", "a", true),
            ("PGPASSWORD", "a", true),
            ("AWS_SECRET_ACCESS_KEY", "a", true),
            ("DATABASE_URL", "postgres://ada:a@db/shop", true),
            ("DATABASE_URL", "postgres://db:5432/shop", false),
            ("GIT_AUTHOR_NAME", "a", false),
            ("GIT_CONFIG_KEY_0", "core.pager", false),
            ("PATH", "/bin", false),
            ("TOKENIZERS_PARALLELISM", "true", false),
        ] {
            assert_eq!(is_secret(name, value), expected, "{name}");
        }
    }
}
