//! What a call touches, as the host worked it out from its tool's declaration.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Facts {
    /// Each simple command. A wrapper such as `sudo` comes before the command that it runs.
    pub commands: Vec<Command>,
    pub paths: Vec<Path>,
    pub urls: Vec<Url>,
    /// Of the whole call, such as `read`, `write`, `delete`, `run`, `network` or `unknown`.
    pub effects: Vec<String>,
    /// Why the call may do more than the rest says. Do not allow it on their strength.
    pub opaque: Option<String>,
    /// The home directory, if some path is outside the workspace.
    pub home: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Command {
    /// The program and the subcommands that the host knows: `git push`.
    pub name: String,
    /// Without quotes.
    pub words: Vec<String>,
    /// Unbundled, unabbreviated, and in each of their spellings: `-f` brings `--force`.
    pub flags: Vec<String>,
    pub operands: Vec<String>,
    pub variables: Vec<Variable>,
    pub redirects: Vec<Redirect>,
    /// Each directory that it could run in.
    pub directories: Vec<String>,
    pub effects: Vec<String>,
    /// The effects of the commands whose output reaches it.
    pub upstream: Vec<String>,
    pub opaque: bool,
    /// The directories whose files could make it do more than its effects say.
    pub obeys: Vec<String>,
    /// What it does, without what it does it to: `gh pr view`. Absent if it only reads and writes
    /// files, and if it sends, deletes or holds code.
    pub signature: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Redirect {
    pub operator: String,
    pub target: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Path {
    /// Absolute and normalised. Compare it with [`Context::match_paths`](crate::Context::match_paths).
    pub path: String,
    /// How it was reached, if that was through symbolic links.
    pub through: Vec<String>,
    /// `read`, `write`, `delete` or `unknown`.
    pub access: String,
    pub glob: bool,
    /// Everything beneath it is touched too.
    pub recursive: bool,
    /// Only its name or size is looked at, and not what is in it.
    pub listed: bool,
    /// It is the root of the workspace or of a worktree, or a glob of all that is in one.
    pub root: bool,
    /// All that it could name is inside the workspace.
    pub workspace: bool,
    pub secret: bool,
    /// It could name a file that the gate itself depends on.
    pub protected: bool,
    /// An index into `commands`.
    pub command: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Url {
    pub url: String,
    pub scheme: String,
    /// In lower case and Punycode, without a final dot.
    pub host: String,
    pub port: Option<u16>,
    pub path: String,
    /// An index into `commands`.
    pub command: Option<usize>,
}

/// A path may be a glob or a whole tree, so it can match in part. Allow on `Always`, and deny on
/// anything but `Never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Never,
    Maybe,
    Always,
}

impl Url {
    /// Whether the host is `domain` or beneath it, compared by label.
    pub fn is_within(&self, domain: &str) -> bool {
        let domain = domain.trim_end_matches('.').to_ascii_lowercase();
        self.host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}
