//! Searches real bundles: one for `policy explore`, and two versions for `bundle diff`.

use std::{cell::Cell, path::Path, sync::Arc};

use anyhow::{Context, Result};
use lockgate_engine::{Engine, LoadedBundle, Package, Urgency};
use lockgate_facts::Place;
use lockgate_gate::Limits;

use super::{
    Report, Search, SearchTools, Version,
    evaluators::{BundleGate, FailureFinder, LeniencyFinder},
};
use crate::testing::cases::DEFAULT_NOW_MS;

/// What a search of real bundles needs, besides the bundles.
pub struct BundleSearch<'a> {
    pub engine: Arc<Engine>,
    pub tools: &'a SearchTools,
    pub place: Place,
    pub limits: Limits,
    pub seed: u64,
    /// About how many calls to try. By default it grows with the number of tools.
    pub budget: Option<u64>,
}

/// What a search found, and what it could not reach.
pub struct SearchOutcome {
    pub report: Report,
    pub warnings: Vec<String>,
}

impl BundleSearch<'_> {
    /// Finds where each verdict begins and ends, and the calls on which a policy fails.
    pub fn explore(&self, package: &Package, loaded: Arc<LoadedBundle>) -> Result<SearchOutcome> {
        let versions = [self.tools.version(package, &self.engine, &loaded)?];
        let report = self.search(&versions).explore(FailureFinder(self.gate(loaded)))?;
        Ok(SearchOutcome { warnings: self.tools.gaps(&versions, &report)?, report })
    }

    /// Stops at the first call that `new` treats more leniently than `old`. Each comes with the
    /// name to give it in an error.
    pub fn find_more_permissive(
        &self,
        old: (&Path, &Package),
        new: (&Path, &Package),
    ) -> Result<SearchOutcome> {
        let mut versions = Vec::new();
        let mut load = |(given, package): (&Path, &Package)| {
            let loaded = self.engine.load(&package.bundle, &self.limits.guest, Urgency::Now);
            let loaded = Arc::new(loaded.with_context(|| given.display().to_string())?);
            versions.push(self.tools.version(package, &self.engine, &loaded)?);
            anyhow::Ok(self.gate(loaded))
        };
        let failed_in_both = &Cell::new(0);
        let finder = LeniencyFinder { old: load(old)?, new: load(new)?, failed_in_both };
        let report = self.search(&versions).find_first(finder)?;

        let (mut warnings, count) = (self.tools.gaps(&versions, &report)?, failed_in_both.get());
        if count > report.calls / 2 {
            warnings.push(format!(
                "both versions failed on {count} of the calls; `policy explore` says why"
            ));
        }
        Ok(SearchOutcome { report, warnings })
    }

    fn search<'a>(&'a self, versions: &'a [Version]) -> Search<'a> {
        let Self { tools, seed, budget, .. } = *self;
        Search { tool_sets: &tools.sets, versions, seed, budget, now_ms: DEFAULT_NOW_MS }
    }

    fn gate(&self, bundle: Arc<LoadedBundle>) -> BundleGate<'_> {
        let (engine, tool_sets) = (Arc::clone(&self.engine), &self.tools.sets[..]);
        BundleGate { engine, bundle, tool_sets, place: &self.place, limits: self.limits }
    }
}
