//! Finds credentials in settings files, and takes them out.

use std::path::Path;

use lockgate_facts::Guards;

use crate::confinement::{entries, git::read_text};

/// How the name of a credential ends, in lower case and without `_` or `-`.
pub const NAME_ENDINGS: [&str; 11] = [
    "token",
    "password",
    "secret",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "githubpat",
    "auth",
    "authident",
    "authorization",
];
/// A shorter value is more likely a mode, such as `oauth`.
pub const VALUE_BYTES_MIN: usize = 8;

pub fn mixed_files() -> impl Iterator<Item = &'static str> {
    entries(include_str!("../../data/mixed.txt"))
}

/// If this is a settings file with a credential, its text without that, and of the same length.
pub fn starred_out(file: &Path, guards: &Guards) -> Option<String> {
    let is_mixed = mixed_files().any(|name| file.ends_with(name));
    (is_mixed && !guards.is_excepted(&file.to_string_lossy())).then_some(())?;
    // Unless it is beside Composer's manifest, this file more likely holds translations.
    if file.ends_with("auth.json") && !file.with_file_name("composer.json").exists() {
        return None;
    }
    let text = read_text(file);
    let starred: String = text.split_inclusive('\n').map(star_line).collect();
    (starred != text).then_some(starred)
}

/// What stands before the host of the first URL in the text: a user, and perhaps a password.
pub fn url_user(text: &str) -> Option<&str> {
    let authority = text.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0)
}

fn star_line(line: &str) -> String {
    let (mut starred, mut done) = (line.to_owned(), 0);
    for (at, separator) in line.match_indices([':', '=', ',']) {
        if at < done {
            continue;
        }
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let before = line[..at].trim_end_matches([' ', '"', '\'']);
        let name = match before.rsplit(|c| !is_in_name(c)).next().unwrap_or_default() {
            // In a list of arguments, a flag's value follows it.
            name if separator == "," && !name.starts_with("--") => continue,
            // NuGet writes `key="ClearTextPassword" value="…"`.
            "value" if before.contains("Password\"") => "password".into(),
            name => name.replace(['_', '-'], "").to_ascii_lowercase(),
        };
        let rest = line[at + 1..].trim_start_matches(' ');
        let value = if let Some(url) = line[at..].strip_prefix("://") {
            let authority = url.split(['/', '"', '\'', ' ']).next().unwrap_or(url);
            authority.rsplit_once('@').map(|(user, _)| (at + 3, user))
        } else if !NAME_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            None
        } else if let Some(quoted) = rest.strip_prefix(['"', '\'']) {
            quoted.split(['"', '\'']).next().map(|value| (line.len() - quoted.len(), value))
        } else {
            rest.split([' ', ',', '"', '\r', '\n'])
                .next()
                .map(|value| (line.len() - rest.len(), value))
        };
        let is_literal = |value: &str| {
            value.len() >= VALUE_BYTES_MIN
                && !value.starts_with(['$', '{', '[', '%'])
                && !value.contains("${")
        };
        if let Some((start, value)) = value.filter(|(_, value)| is_literal(value)) {
            done = start + value.len();
            starred.replace_range(start..done, &"*".repeat(value.len()));
        }
    }
    starred
}

/// The lines of an `.npmrc` that are plainly settings. Any other could be a credential.
pub fn npm_settings(text: &str) -> String {
    let is_setting = |line: &&str| {
        let Some((name, value)) = line.split_once('=').map(|(a, b)| (a.trim(), b.trim())) else {
            return false;
        };
        let is_plain = |text: &str, more: &str| {
            text.chars().all(|c| c.is_ascii_lowercase() || more.contains(c))
        };
        if name == "registry" || name.ends_with(":registry") {
            return !value.contains('@');
        }
        is_plain(name, "-[]")
            && (["true", "false"].contains(&value)
                || (name.ends_with("-pattern[]") && is_plain(value, "*@/-"))
                || ["node-linker", "save-prefix", "install-strategy", "script-shell", "loglevel"]
                    .contains(&name))
    };
    text.lines().filter(is_setting).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_credential_is_starred_out_and_nothing_else() {
        for (line, expected) in [
            ("npmAuthToken: abcdefgh\n", "npmAuthToken: ********\n"),
            (
                r#"{"API_KEY": "abcdefgh", "Authorization":"Bearer é"}"#,
                r#"{"API_KEY": "********", "Authorization":"*********"}"#,
            ),
            (
                "index-url = https://ada:abcd@example.com/a",
                "index-url = https://********@example.com/a",
            ),
            ("token = \"${GITHUB_TOKEN}\"", "token = \"${GITHUB_TOKEN}\""),
            (
                "\"auth\": {\"type\": \"gemini-api-key\"}",
                "\"auth\": {\"type\": \"gemini-api-key\"}",
            ),
            (
                r#"["--api-key", "abcd$efg", "password", "abcdefgh"]"#,
                r#"["--api-key", "********", "password", "abcdefgh"]"#,
            ),
            (
                r#"<add key="ClearTextPassword" value="abcdefgh"/>"#,
                r#"<add key="ClearTextPassword" value="********"/>"#,
            ),
            ("nodeLinker: node-modules", "nodeLinker: node-modules"),
        ] {
            assert_eq!(star_line(line), expected);
        }
    }

    #[test]
    fn an_npmrc_keeps_its_plain_settings() {
        let kept = "save-exact=true\n@shop:registry=https://example.com/\n";
        assert_eq!(npm_settings(&format!("//example.com/:_authToken=a\n{kept}key=a\n# a\n")), kept);
    }
}
