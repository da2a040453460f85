//! The result of an analysis. Its JSON is what policies get, so fields are only ever added.

use serde::Serialize;

use crate::{
    Effect, Effects, Match, UrlFact,
    paths::{Path, Pattern, Roots},
};

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Facts {
    /// Each simple command. A wrapper comes before the command that it runs.
    pub commands: Vec<Command>,
    pub paths: Vec<PathFact>,
    pub urls: Vec<UrlFact>,
    /// The effects of the whole call.
    pub effects: Effects,
    /// The first reason why the call may do more than these facts say.
    pub opaque: Option<String>,
    /// The home directory, if some path is outside the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The first way in which files in the workspace could make a command do more than these facts
    /// say. Policies get each command's `obeys` in its place.
    #[serde(skip)]
    pub obeys_workspace: Option<String>,
    #[serde(skip)]
    pub(crate) roots: Roots,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Command {
    /// The program and its subcommands, as the table names them: `git push`. Empty for a command
    /// that only assigns or redirects.
    pub name: String,
    /// Without quotes. A word that cannot be known keeps its spelling.
    pub words: Vec<String>,
    /// Unbundled, unabbreviated, and in each of their spellings: `-f` brings `--force`.
    pub flags: Vec<String>,
    pub operands: Vec<String>,
    pub variables: Vec<Variable>,
    pub redirects: Vec<Redirect>,
    /// Each directory that it could run in.
    pub directories: Vec<String>,
    pub effects: Effects,
    /// The effects of the commands whose output reaches it.
    pub upstream: Effects,
    pub opaque: bool,
    /// The directories whose files could make it do more than its effects say.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub obeys: Vec<String>,
    /// What it does, without what it does it to: `gh pr view`. Absent if it only reads and writes
    /// files, and if it sends, deletes or holds code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Command {
    /// Its name without subcommands: `git`.
    pub fn program(&self) -> &str {
        self.name.split(' ').next().unwrap_or_default()
    }

    /// Whether it has any of these flags.
    pub fn has_flag(&self, flags: &[&str]) -> bool {
        self.flags.iter().any(|flag| flags.contains(&flag.as_str()))
    }

    pub(crate) fn only_uses_files(&self) -> bool {
        use Effect::{GlobAsFlag, Inspect, Read, Write};
        self.obeys.is_empty()
            && self
                .effects
                .iter()
                .all(|effect| matches!(effect, Read | Write | Inspect | GlobAsFlag))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Variable {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Redirect {
    /// With its descriptor, if one was written: `2>`. A here-document is `<<<`.
    pub operator: String,
    /// Empty for a here-document.
    pub target: String,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PathFact {
    /// Absolute and normalised, with the call's symbolic links followed.
    pub path: String,
    /// How it was reached, if that was through links.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<String>,
    pub access: Access,
    pub glob: bool,
    /// Everything beneath it is touched too.
    pub recursive: bool,
    /// Only its name or size is looked at, and not what is in it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub listed: bool,
    /// It is the root of the workspace or of a worktree, or a glob of all that is in one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub root: bool,
    /// All that it could name is inside the workspace.
    pub workspace: bool,
    pub secret: bool,
    /// It could name one of the run's protected paths.
    pub protected: bool,
    /// An index into `commands`.
    pub command: Option<usize>,
    /// The resolved path first, then `through`.
    #[serde(skip)]
    pub(crate) spellings: Vec<Path>,
}

impl PathFact {
    /// The path itself, or for a glob the directory before its first wildcard.
    pub fn fixed_part(&self) -> &str {
        let wildcard = self.path.find(['*', '?']).filter(|_| self.glob);
        let end = wildcard.and_then(|at| self.path[..at].rfind('/'));
        end.map_or(&self.path, |end| &self.path[..end.max(1)])
    }

    /// Whether the call could show what is in the file at this absolute path, by way of this one.
    pub fn could_show(&self, file: &str) -> bool {
        self.access == Access::Read && !self.listed && self.could_name(file)
    }

    /// Whether the file at this absolute path is, or could be, among those that this one stands for.
    pub fn could_name(&self, file: &str) -> bool {
        let file = Pattern::literal(file);
        self.spellings.iter().any(|path| file.could_touch(path, self.recursive))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    Read,
    Write,
    Delete,
    /// A word that may be a path, given to a program whose use of it is not known.
    Unknown,
}

impl Facts {
    /// How each of `paths` stands to a pattern.
    pub fn match_paths(&self, pattern: &str) -> Vec<Match> {
        let pattern = Pattern::parse(pattern, &self.roots);
        self.paths.iter().map(|fact| pattern.match_fact(fact)).collect()
    }

    /// Why the call is not proved to only read, inside the workspace, with no secret.
    pub fn beyond_reading(&self) -> Option<String> {
        if let Some(why) = &self.opaque {
            return Some(format!("cannot be known: {why}"));
        }
        if let Some(secret) = self.paths.iter().find(|path| path.secret) {
            return Some(format!("names a secret, {:.200}", secret.path));
        }
        if let Some(effect) = self.effects.iter().find(|effect| *effect != Effect::Read) {
            return Some(effect.phrase().into());
        }
        if let Some(outside) = self.paths.iter().find(|path| !path.workspace) {
            return Some(format!("reads {:.200}, outside the workspace", outside.path));
        }
        self.obeys_workspace.as_ref().map(|how| format!("could obey files in the workspace: {how}"))
    }
}
