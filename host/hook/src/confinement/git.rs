//! Where a repository keeps its parts, and the text that keeps git from showing secrets.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use lockgate_facts::Guards;

use crate::confinement::credentials::{NAME_ENDINGS, VALUE_BYTES_MIN, url_user};

/// A limit is needed because a config file can include itself. No real setup reaches it.
const CONFIGS_MAX: usize = 100;
/// The settings that name a file or a directory which git reads.
const PATH_KEYS: [&str; 4] = ["hookspath", "excludesfile", "attributesfile", "template"];
/// Has git take a masked file for unchanged, so that its mask is never committed.
pub const FILTER: &str =
    "[filter \"lockgate\"]\n\tclean = git cat-file blob :0:%f\n\tsmudge = cat\n\trequired = true\n";

pub struct Repository {
    pub checkout: PathBuf,
    /// This checkout's own git directory.
    pub own: PathBuf,
    /// The one that its worktrees share, with the config and the hooks.
    pub common: PathBuf,
}

impl Repository {
    pub fn at(checkout: &Path) -> Option<Self> {
        let entry = checkout.join(".git");
        let own = if entry.is_dir() { entry.canonicalize().ok()? } else { named_in(&entry)? };
        let common = named_in(&own.join("commondir")).unwrap_or(own.clone());
        own.join("HEAD").is_file().then(|| Self { checkout: checkout.into(), own, common })
    }

    /// The git directories of its linked worktrees.
    pub fn linked(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let listing = fs::read_dir(self.common.join("worktrees")).into_iter().flatten();
        listing.flatten().map(|entry| entry.path())
    }

    /// A confined command can write what a git directory says of a checkout, so only a checkout
    /// that points back counts.
    fn worktrees(&self) -> Vec<PathBuf> {
        let entries = self.linked().filter_map(|own| named_in(&own.join("gitdir")));
        let entries = entries.chain([self.common.clone()]);
        let checkouts = entries.filter_map(|entry| Self::at(entry.parent()?));
        checkouts.filter(|other| other.common == self.common).map(|other| other.checkout).collect()
    }

    /// Whether the git directory knows this checkout for its own. A planted `.git` file can name any.
    fn is_mutual(&self) -> bool {
        let is_named = |path: PathBuf| path.canonicalize().is_ok_and(|real| real == self.checkout);
        let config = read_text(&self.own.join("config"));
        if self.own != self.common {
            return self.own.starts_with(&self.common)
                && named_in(&self.own.join("gitdir")) == Some(self.checkout.join(".git"));
        }
        self.own.starts_with(&self.checkout)
            || values(&config, "worktree").any(|value| is_named(self.own.join(value)))
    }
}

/// The checkout that holds `directory`, its other worktrees, and their git directory. The search
/// stops below `home`, which some people keep in git.
pub fn checkouts(directory: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let is_below_home = |dir: &Path| !home.is_some_and(|home| home.starts_with(dir));
    let mut candidates = directory.ancestors().take_while(|dir| is_below_home(dir));
    let repository = candidates.find_map(Repository::at).filter(Repository::is_mutual);
    let Some(repository) = repository else { return Vec::new() };
    let mut found = [vec![repository.checkout.clone()], repository.worktrees()].concat();
    if !found.iter().any(|checkout| repository.common.starts_with(checkout)) {
        found.push(repository.common);
    }
    found.retain(|dir| is_below_home(dir));
    found
}

/// The path that one of git's one-line files holds.
fn named_in(file: &Path) -> Option<PathBuf> {
    let text = read_text(file);
    let line = text.lines().next()?;
    file.parent()?.join(line.strip_prefix("gitdir: ").unwrap_or(line)).canonicalize().ok()
}

/// Empty unless it is a small, plain file: a pipe in its place would never end.
pub fn read_text(file: &Path) -> String {
    let is_plain = file.metadata().is_ok_and(|found| found.is_file() && found.len() < 16 << 20);
    let bytes = is_plain.then(|| fs::read(file).ok()).flatten().unwrap_or_default();
    String::from_utf8_lossy(&bytes).into()
}

/// The values of a key, in whichever section.
pub fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    let matching = pairs.filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key));
    matching.map(|(_, value)| value.trim().trim_matches('"'))
}

pub fn user_configs(home: Option<&Path>) -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = variable("XDG_CONFIG_HOME").or(home.map(|home| home.join(".config")));
    let files = [home.map(|home| home.join(".gitconfig")), base.map(|dir| dir.join("git/config"))];
    files.into_iter().chain([variable("GIT_CONFIG_GLOBAL")]).flatten()
}

/// These config files, and all that the `trusted` ones include on whatever condition.
pub fn with_includes(
    mut files: Vec<PathBuf>,
    home: Option<&Path>,
    trusted: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    for next in 0..CONFIGS_MAX {
        let Some(file) = files.get(next).cloned() else { break };
        if !trusted(&file) {
            continue;
        }
        let mut is_including = false;
        for line in read_text(&file).lines().map(str::trim) {
            if line.starts_with('[') {
                is_including = line.to_ascii_lowercase().starts_with("[include");
            }
            let named = values(line, "path").filter(|_| is_including);
            files.extend(named.map(|text| file.with_file_name("").join(expanded(text, home))));
        }
    }
    files
}

/// The hooks and the other files that a config names by an absolute path.
pub fn named_paths(config: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let text = read_text(config);
    let named = PATH_KEYS.iter().flat_map(|key| values(&text, key));
    named.map(|text| expanded(text, home)).filter(|path| path.is_absolute()).collect()
}

fn expanded(text: &str, home: Option<&Path>) -> PathBuf {
    text.strip_prefix("~/").zip(home).map_or(text.into(), |(rest, home)| home.join(rest))
}

pub fn is_credential_key(key: &str) -> bool {
    let key = key.trim().to_ascii_lowercase().replace(['-', '_'], "");
    ["extraheader", "pass"].iter().chain(&NAME_ENDINGS).any(|ending| key.ends_with(ending))
}

/// Whether a config has a token in a URL, in a header or in a setting of its own.
pub fn has_credential(config: &Path) -> bool {
    let holds_one = |line: &str| {
        let setting = line.split_once('=').filter(|(key, _)| is_credential_key(key));
        // A user's name is short, and a token in its place is not.
        url_user(line).is_some_and(|user| user.contains(':') || user.len() >= 20)
            || setting.is_some_and(|(_, value)| value.trim().len() >= VALUE_BYTES_MIN)
    };
    read_text(config).lines().any(holds_one)
}

pub fn without_credentials(config: &str) -> String {
    let is_credential = |line: &str| {
        line.split_once('=').is_some_and(|(key, _)| {
            is_credential_key(key) || key.trim().eq_ignore_ascii_case("helper")
        })
    };
    let without_user = |line: &str| {
        let (before, url) =
            line.split_once("://").filter(|(before, _)| !before.ends_with("ssh"))?;
        let at = url.split('/').next()?.rfind('@')?;
        Some(format!("{before}://{}", &url[at + 1..]))
    };
    let kept = config.lines().filter(|line| !is_credential(line));
    kept.map(|line| without_user(line).unwrap_or(line.into()) + "\n").collect()
}

/// The config of each of these directories that is a checkout.
pub fn configs(checkouts: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    checkouts.iter().filter_map(|dir| Repository::at(dir)).map(|found| found.common.join("config"))
}

pub fn configs_with_credentials(checkouts: &[PathBuf]) -> Vec<PathBuf> {
    configs(checkouts).filter(|file| has_credential(file)).collect()
}

/// Attributes by which git takes secrets for binary files, in the history too.
pub fn attributes(guards: &Guards, checkout: &Path) -> String {
    let root = format!("{}/", checkout.display());
    let line = |pattern: &String, state: &str| {
        let relative = pattern.strip_prefix(&root).map(|rest| format!("/{rest}"));
        let floating = || pattern.starts_with("/**/").then(|| pattern[1..].to_owned());
        let glob = relative.or_else(floating)?;
        let itself = glob.trim_end_matches("/**");
        Some(format!("{} {state}\n{} {state}\n", c_quoted(itself), c_quoted(&glob)))
    };
    let (secrets, exceptions) = (guards.secret_patterns(), guards.exception_patterns());
    let hidden = secrets.iter().filter_map(|pattern| line(pattern, "-diff"));
    hidden.chain(exceptions.iter().filter_map(|pattern| line(pattern, "!diff"))).collect()
}

/// A pattern, for git or for ripgrep, that matches this text alone.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => "?".into(),
        '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ' ' => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

pub fn c_quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_config_keeps_all_but_its_credentials() {
        for (line, kept) in [
            ("url = https://ada:hunter2@example.com/a@b", "url = https://example.com/a@b\n"),
            ("[url \"https://hunter2@example.com/\"]", "[url \"https://example.com/\"]\n"),
            ("url = ssh://git@example.com/a", "url = ssh://git@example.com/a\n"),
            ("\textraHeader = Authorization: hunter2", ""),
            ("email = ada@example.com", "email = ada@example.com\n"),
        ] {
            assert_eq!(without_credentials(line), kept);
        }
    }
}
