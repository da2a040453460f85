//! Collects facts, within a bound on work.

use std::{cell::OnceCell, fmt::Display};

use crate::{
    Access, Command, Effect, Facts, Links, PathFact, Place, Site,
    paths::{self, Guarded, Part, Path, Roots},
    urls::{self, Target},
};

const COMMANDS_MAX: usize = 1_000;
const PATHS_MAX: usize = 2_000;
/// Comparing a glob with every secret costs this much more than reading it.
const GLOB_WORK: usize = 32;
const PATH_WORK: usize = 4;
const FACT_WORK: usize = 256;
/// The same limit as Linux has.
const PATH_BYTES_MAX: usize = 4_096;

pub struct Analysis<'a> {
    facts: Facts,
    place: &'a Place,
    pub site: &'a Site,
    guarded: OnceCell<Guarded>,
    links: &'a dyn Links,
    /// The work left, at about one unit for each byte read. `None` once it has run out.
    work: Option<usize>,
    /// The command that new facts belong to.
    pub command: Option<usize>,
}

/// How a path is used.
#[derive(Clone, Copy)]
pub struct Usage {
    pub access: Access,
    pub recursive: bool,
    /// The program follows the links that it finds beneath the path.
    pub follows: bool,
    /// It looks at names and sizes, and not at what is in the files.
    pub listed: bool,
}

impl Usage {
    pub fn listed(access: Access) -> Self {
        Self { listed: true, ..access.into() }
    }
}

impl From<Access> for Usage {
    fn from(access: Access) -> Self {
        Self { access, recursive: false, follows: false, listed: false }
    }
}

impl<'a> Analysis<'a> {
    pub fn new(place: &'a Place, site: &'a Site, links: &'a dyn Links, work: usize) -> Self {
        let facts = Facts { roots: place.roots(), ..Facts::default() };
        Self {
            facts,
            place,
            site,
            guarded: OnceCell::new(),
            links,
            work: Some(work),
            command: None,
        }
    }

    /// Returns the facts, and whether the analysis stayed within its limit on work.
    pub fn finish(mut self) -> (Facts, bool) {
        if self.work.is_none() {
            self.past_limit("it is past the limit on the work of analysis");
        }
        if self.facts.paths.iter().any(|path| !path.workspace) {
            self.facts.home = Some(self.facts.roots.home.to_string());
        }
        (self.facts, self.work.is_some())
    }

    pub fn roots(&self) -> &Roots {
        &self.facts.roots
    }

    pub fn commands(&mut self) -> &mut [Command] {
        &mut self.facts.commands
    }

    pub fn current(&mut self) -> Option<&mut Command> {
        self.facts.commands.get_mut(self.command?)
    }

    #[must_use]
    pub fn spend(&mut self, work: usize) -> bool {
        spend(&mut self.work, work)
    }

    /// Makes `command` the current one, unless there are too many.
    #[must_use]
    pub fn begin(&mut self, command: Command) -> bool {
        if self.facts.commands.len() == COMMANDS_MAX {
            self.past_limit(format_args!("it is past the limit of {COMMANDS_MAX} commands"));
            return false;
        }
        let texts = command.words.iter().chain(&command.directories);
        if !self.spend(texts.map(|text| text.len() + 1).sum()) {
            return false;
        }
        self.command = Some(self.facts.commands.len());
        self.facts.commands.push(command);
        true
    }

    pub fn opaque(&mut self, why: impl Display) {
        self.facts.opaque.get_or_insert_with(|| why.to_string());
        if let Some(command) = self.current() {
            command.opaque = true;
        }
    }

    /// Marks the call as opaque, with no guess at the part that was left out.
    pub fn past_limit(&mut self, why: impl Display) {
        self.facts.effects.add(Effect::PastLimit);
        self.opaque(why);
    }

    /// Notes that a program obeys files in the workspace.
    pub fn obeys(&mut self, how: impl Display) {
        self.obeys_in(&self.facts.roots.workspace.clone(), how);
    }

    pub fn obeys_in(&mut self, directory: &Path, how: impl Display) {
        self.facts.obeys_workspace.get_or_insert_with(|| how.to_string());
        let directory = directory.to_string();
        if let Some(command) = self.current().filter(|own| !own.obeys.contains(&directory)) {
            command.obeys.push(directory);
        }
    }

    pub fn effect(&mut self, effect: Effect) {
        self.facts.effects.add(effect);
        if let Some(command) = self.current() {
            command.effects.add(effect);
        }
    }

    /// Where `path` leads. Each answer starts with the resolved path.
    pub fn resolve(&mut self, path: &Path, follows: bool) -> Vec<Vec<Path>> {
        if path.size() > PATH_BYTES_MAX {
            self.past_limit(format_args!("a path is past the limit of {PATH_BYTES_MAX} bytes"));
            return Vec::new();
        }
        let work = &mut self.work;
        paths::resolve(path, follows, self.links, &mut |amount| spend(work, amount)).unwrap_or_else(
            || {
                self.opaque("its symbolic links cannot all be followed");
                vec![vec![path.normalised()]]
            },
        )
    }

    pub fn path(&mut self, path: &Path, usage: impl Into<Usage>) {
        let usage: Usage = usage.into();
        match usage.access {
            Access::Read => self.effect(Effect::Read),
            Access::Write => self.effect(Effect::Write),
            Access::Delete => self.effect(Effect::Delete),
            Access::Unknown => {}
        }
        for spellings in self.resolve(path, usage.follows) {
            self.record(spellings, usage);
        }
    }

    /// A search that follows no links of its own, so only those before its first wildcard count.
    pub fn filter(&mut self, glob: &Path, listed: bool) {
        self.effect(Effect::Read);
        let fixed = glob.0.iter().take_while(|part| matches!(part, Part::Name(_))).count();
        for mut spellings in self.resolve(&Path(glob.0[..fixed].to_vec()), false) {
            for spelling in &mut spellings {
                glob.0[fixed..].iter().for_each(|part| spelling.step(part.clone()));
            }
            self.record(spellings, Usage { listed, ..Access::Read.into() });
        }
    }

    pub fn url(&mut self, text: &str) {
        self.effect(Effect::Network);
        match urls::parse(text, self.command).filter(|_| self.spend(text.len() * PATH_WORK)) {
            Some(Target::File(path)) => self.path(&Path::literal(&path), Access::Read),
            Some(Target::Remote(url)) => {
                if urls::is_ambiguous(text) {
                    self.opaque(format_args!("the host of `{text:.80}` is ambiguous"));
                }
                self.facts.urls.push(url);
            }
            None => self.opaque(format_args!("`{text:.80}` is not a URL with a host")),
        }
    }

    fn record(&mut self, spellings: Vec<Path>, Usage { access, recursive, listed, .. }: Usage) {
        if self.facts.paths.len() == PATHS_MAX {
            return self.past_limit(format_args!("it is past the limit of {PATHS_MAX} paths"));
        }
        let site = self.site;
        let told: usize = site.directories.iter().chain(&site.secrets).map(String::len).sum();
        let cost = |path: &Path| {
            FACT_WORK + (told + path.size()) * if path.is_glob() { GLOB_WORK } else { PATH_WORK }
        };
        let (Some(resolved), true) =
            (spellings.first(), self.spend(spellings.iter().map(cost).sum()))
        else {
            return;
        };
        let roots = &self.facts.roots;
        let guarded = self.guarded.get_or_init(|| Guarded::new(self.place, roots));
        let mut fact = PathFact {
            path: resolved.to_string(),
            through: spellings[1..].iter().map(Path::to_string).collect(),
            access,
            glob: resolved.is_glob(),
            recursive,
            listed,
            root: is_root(resolved, roots, site),
            workspace: resolved.starts_with(&roots.workspace)
                || site.directories.iter().any(|added| resolved.starts_with(&Path::literal(added))),
            secret: spellings.iter().any(|path| guarded.is_secret(path, recursive, roots)),
            protected: spellings.iter().any(|path| guarded.is_protected(path, recursive)),
            command: self.command,
            spellings,
        };
        fact.secret |= site.secrets.iter().any(|file| fact.could_show(file));
        if self.facts.paths.last() != Some(&fact) {
            self.facts.paths.push(fact);
        }
    }
}

fn is_root(path: &Path, roots: &Roots, site: &Site) -> bool {
    let wild = path.0.iter().rev().take_while(|part| part.is_everything()).count();
    let parts = &path.0[..path.0.len() - wild];
    parts == roots.workspace.0
        || holds_worktrees(parts)
        || parts.split_last().is_some_and(|(_, parent)| holds_worktrees(parent))
        || site.directories.iter().any(|added| parts == Path::literal(added).0)
}

fn holds_worktrees(parts: &[Part]) -> bool {
    let lines = include_str!("../data/worktrees.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).any(|ending| {
        let mut parts = parts.iter().rev();
        ending
            .rsplit('/')
            .all(|wanted| matches!(parts.next(), Some(Part::Name(name)) if name == wanted))
    })
}

fn spend(left: &mut Option<usize>, work: usize) -> bool {
    *left = left.and_then(|left| left.checked_sub(work));
    left.is_some()
}
