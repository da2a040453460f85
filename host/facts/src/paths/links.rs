//! Follows symbolic links. The caller's machine says where they are, since the gate opens nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Part, Path};

/// The most symbolic links that Linux follows in one path.
const HOPS_MAX: usize = 40;

/// What the caller saw on the agent's machine when it made a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Site {
    /// The working directory: the workspace by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// Each link on the way to the call's paths, and its target as `readlink` gives it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub links: BTreeMap<String, String>,
    /// The caller could not look at every path, so the call is opaque.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// The workspace's root has no `.git`, and has files that git would take for a repository.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub root_is_bare_repository: bool,
    /// More directories that count as the workspace, such as its repository's worktrees.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<String>,
    /// Secret files that the call would show without naming them, as `cat *` does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    /// The call is to run outside its run's confinement.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaves_confinement: bool,
}

pub trait Links {
    /// The target, if `path` is a link.
    fn target(&self, path: &str) -> Option<String>;
    /// The names in a directory that are links, or could lead to one.
    fn children(&self, directory: &str) -> Vec<String>;
    /// Whether it is known that there are no links at all, so that none need be asked for.
    fn is_empty(&self) -> bool {
        false
    }
}

impl Links for Site {
    fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    fn target(&self, path: &str) -> Option<String> {
        self.links.get(path).cloned()
    }

    fn children(&self, directory: &str) -> Vec<String> {
        let prefix = format!("{}/", directory.trim_end_matches('/'));
        let beneath = self.links.range(prefix.clone()..).map_while(|(link, _)| {
            link.strip_prefix(&prefix).map(|rest| rest.split('/').next().unwrap_or(rest))
        });
        let mut names: Vec<&str> = beneath.filter(|name| !name.is_empty()).collect();
        names.dedup();
        names.into_iter().map(Into::into).collect()
    }
}

#[derive(Clone)]
struct Walk {
    done: Path,
    /// In reverse, so that a link's target can be put in front.
    rest: Vec<Part>,
    through: Vec<Path>,
    /// A glob's match stands on its own only if it leads through a link.
    needs_link: bool,
}

/// Each location that `path` could lead to: the resolved path first, then its earlier spellings.
/// `None` if the links go round in a loop or `spend` says stop.
pub fn resolve(
    path: &Path,
    follow_beneath: bool,
    links: &dyn Links,
    spend: &mut dyn FnMut(usize) -> bool,
) -> Option<Vec<Vec<Path>>> {
    let rest = path.0.iter().rev().cloned().collect();
    let first = Walk { done: Path::default(), rest, through: Vec::new(), needs_link: false };
    let (mut walks, mut found) = (vec![first], Vec::new());
    while let Some(mut walk) = walks.pop() {
        while let Some(part) = walk.rest.pop() {
            spend(1 + walk.done.size() / 8).then_some(())?;
            let forks = walk.forks(&part, links);
            spend(forks.len() * (1 + path.size() / 64)).then_some(())?;
            walks.extend(forks);
            walk.step(part, links)?;
        }
        if follow_beneath && !walk.done.is_glob() {
            let names = links.children(&walk.done.to_string());
            spend(names.len()).then_some(())?;
            walks.extend(names.into_iter().map(|name| walk.fork([Part::Name(name)])));
        }
        if !walk.needs_link {
            found.push([walk.done].into_iter().chain(walk.through).collect());
        }
    }
    Some(found)
}

impl Walk {
    fn fork(&self, next: impl IntoIterator<Item = Part>) -> Self {
        let mut fork = Self { needs_link: true, ..self.clone() };
        fork.rest.extend(next);
        fork
    }

    fn forks(&self, part: &Part, links: &dyn Links) -> Vec<Self> {
        let names = || match self.done.is_glob() {
            true => Vec::new(),
            false => links.children(&self.done.to_string()),
        };
        match part {
            Part::Name(_) => Vec::new(),
            Part::Glob(glob) => {
                let matching = names().into_iter().filter(|name| glob.could_name(name));
                let mut forks: Vec<_> =
                    matching.map(|name| self.fork([Part::Name(name)])).collect();
                // Before bash 5.2, `.*` matches `..` too.
                if !glob.dots && glob.could_name("..") {
                    let needs_link = self.needs_link;
                    forks.push(Self { needs_link, ..self.fork([Part::parent()]) });
                }
                forks
            }
            Part::Deep => {
                let visible = names().into_iter().filter(|name| !name.starts_with('.'));
                let deeper = visible.map(|name| {
                    // Like the shell's, this `**` takes in a link but does not go on through it.
                    let is_link = links.target(&self.done.join(&name).to_string()).is_some();
                    let again = (!is_link).then_some(Part::Deep);
                    self.fork(again.into_iter().chain([Part::Name(name)]))
                });
                deeper.chain([self.fork([])]).collect()
            }
        }
    }

    fn step(&mut self, part: Part, links: &dyn Links) -> Option<()> {
        let may_be_link = !part.is_parent();
        self.done.step(part);
        if !may_be_link || links.is_empty() || self.done.is_glob() {
            return Some(());
        }
        let Some(target) = links.target(&self.done.to_string()) else { return Some(()) };
        let mut spelling = self.done.clone();
        self.rest.iter().rev().for_each(|part| spelling.step(part.clone()));

        self.through.push(spelling);
        self.done.0.pop();
        if target.starts_with('/') {
            self.done = Path::default();
        }
        self.rest.extend(Path::literal(&target).0.into_iter().rev());
        self.needs_link = false;
        (self.through.len() <= HOPS_MAX).then_some(())
    }
}
