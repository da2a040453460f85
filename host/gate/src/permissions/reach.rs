//! All that the permissions stage asks of a call's facts. It is kept, so that a replay needs no analysis.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_facts::{Access, Effect, Facts, Match, PathFact, Touches};
use serde::{Deserialize, Serialize};

use super::{Bounds, Permission};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    /// Why the call may reach more than the rest says.
    pub unknown: Option<String>,
    /// A tool that only takes URLs was given a local file.
    pub url_is_a_file: bool,
    pub hosts: BTreeSet<String>,
    /// For each permission with a limit on paths or endpoints, what is outside it.
    pub outside: BTreeMap<Permission, String>,
    pub reads_only_trusted_sources: bool,
    pub may_write_a_trusted_source: bool,
}

impl Reach {
    pub(crate) fn of(facts: &Facts, touches: &Touches, bounds: &Bounds) -> Self {
        let unseen = [
            Effect::Run,
            Effect::RunInput,
            Effect::Unknown,
            Effect::Change,
            Effect::Privilege,
            Effect::GlobAsFlag,
        ];
        let runs_unseen = || {
            unseen
                .iter()
                .any(|effect| facts.effects.has(*effect))
                .then(|| "it runs a program whose reach is not known".into())
        };
        let unknown =
            facts.opaque.clone().or_else(runs_unseen).or_else(|| facts.obeys_workspace.clone());
        let mut outside = BTreeMap::new();
        let is_read = |path: &PathFact| matches!(path.access, Access::Read | Access::Unknown);
        let is_written = |path: &PathFact| path.access != Access::Read;
        for (permission, counts) in [
            (Permission::ReadWorkspace, &is_read as &dyn Fn(&PathFact) -> bool),
            (Permission::WriteWorkspace, &is_written),
        ] {
            let Some(prefixes) =
                bounds.permissions.get(&permission).and_then(|limit| limit.paths.as_ref())
            else {
                continue;
            };
            let within = best_matches(facts, prefixes.iter());
            let mut touched =
                facts.paths.iter().zip(within).filter(|(path, _)| counts(path)).peekable();
            // A tool that names no path could mean any.
            let unnamed = (touched.peek().is_none() && facts.commands.is_empty())
                .then(|| "a path that it does not name".into());
            let beyond = touched
                .find(|(_, found)| *found != Match::Always)
                .map(|(path, _)| format!("{:.200?}", path.path));
            outside.extend(beyond.or(unnamed).map(|what| (permission, what)));
        }
        let terms = bounds.terms.iter();
        let is_declared = |url: &str| {
            terms
                .clone()
                .flat_map(|terms| &terms.endpoints)
                .any(|endpoint| is_beneath(url, endpoint))
        };
        let undeclared = facts.urls.iter().find(|url| !is_declared(&url.url));
        let unnamed = (facts.urls.is_empty() && !touches.urls.is_empty())
            .then(|| "a call that names no URL".into());
        let undeclared = undeclared.map(|url| format!("{:.200?}", url.url)).or(unnamed);
        outside.extend(undeclared.map(|what| (Permission::CallEndpoint, what)));

        let marked = |wanted| {
            terms
                .clone()
                .flat_map(|terms| &terms.sources)
                .filter(move |(_, trusted)| **trusted == wanted)
                .map(|(path, _)| path)
        };
        let (trusted, untrusted) =
            (best_matches(facts, marked(true)), best_matches(facts, marked(false)));
        let may_write = facts
            .paths
            .iter()
            .zip(&trusted)
            .any(|(path, found)| is_written(path) && *found != Match::Never);
        Self {
            url_is_a_file: !facts.paths.is_empty()
                && touches.arguments().count() == touches.urls.len(),
            hosts: facts.urls.iter().map(|url| url.host.clone()).collect(),
            outside,
            reads_only_trusted_sources: unknown.is_none()
                && !trusted.is_empty()
                && trusted.iter().zip(untrusted).all(|pair| pair == (&Match::Always, Match::Never)),
            may_write_a_trusted_source: may_write
                || unknown.is_some()
                || !facts.paths.iter().any(is_written),
            unknown,
        }
    }
}

/// For each of the call's paths, how well the best of these prefixes covers it.
fn best_matches<'a>(facts: &Facts, prefixes: impl Iterator<Item = &'a String>) -> Vec<Match> {
    let mut best = vec![Match::Never; facts.paths.len()];
    for prefix in prefixes {
        // As a pattern, a bare name would match at any depth.
        let root = if prefix.starts_with(['/', '~']) { "" } else { "./" };
        let found = facts.match_paths(&format!("{root}{}/", prefix.trim_end_matches('/')));
        for (best, found) in best.iter_mut().zip(found) {
            if *best != Match::Always && found != Match::Never {
                *best = found;
            }
        }
    }
    best
}

fn is_beneath(url: &str, endpoint: &str) -> bool {
    // Some servers decode or drop these before they resolve `..`.
    let hides_a_step = ["%2f", "%5c", ";"]
        .iter()
        .any(|escape| url.split('?').next().unwrap_or(url).to_ascii_lowercase().contains(escape));
    let rest = url.strip_prefix(endpoint.trim_end_matches('/'));
    !hides_a_step && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']))
}
