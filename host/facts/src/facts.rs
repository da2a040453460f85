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
    /// Of the whole call.
    pub effects: Effects,
    /// The first reason why the call may do more than these facts say.
    pub opaque: Option<String>,
    /// The first way in which files in the workspace could make a command do more than these facts
    /// say. Policies do not get it: they take the workspace for the user's own, as a build does.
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
        self.paths.iter().map(|fact| pattern.judge(fact)).collect()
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
