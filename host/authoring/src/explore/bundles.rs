//! Searches real bundles: one for `policy explore`, and two versions for `bundle diff`.

use std::{cell::Cell, path::Path, sync::Arc};

use anyhow::{Context, Result};
use lockgate_engine::{Engine, LoadedBundle, Package, TESTS_FILE, Urgency};
use lockgate_facts::Place;
use lockgate_gate::Limits;

use super::{
    Finding, Report, Search, SearchTools, Version,
    evaluators::{BundleGate, FailureFinder, LeniencyFinder},
    given_tables,
};
use crate::{
    simulation::GivenTables,
    testing::{
        cases::{Case, DEFAULT_NOW_MS},
        cases_of_tests,
    },
};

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
        let cases = cases_of(package)?;
        let tables = given_tables::tables_for(&[&loaded], &cases);
        let versions = [self.tools.version(package, &cases, &self.engine, &loaded)?];
        let report = self.search(&versions).explore(FailureFinder(self.gate(&loaded, &tables)))?;
        let mut warnings = self.tools.gaps(&versions, &report)?;
        warnings.extend(given_tables::gaps(&[&loaded], &tables, &self.tools.sets));
        Ok(SearchOutcome { report, warnings })
    }

    /// Stops at the first call that `new` treats more leniently than `old`. Each comes with the
    /// name to give it in an error.
    pub fn find_more_permissive(
        &self,
        old: (&Path, &Package),
        new: (&Path, &Package),
    ) -> Result<SearchOutcome> {
        let (mut versions, mut all_cases) = (Vec::new(), Vec::new());
        let mut load = |(given, package): (&Path, &Package)| {
            let loaded = self.engine.load(&package.bundle, &self.limits.guest, Urgency::Now);
            let loaded = Arc::new(loaded.with_context(|| given.display().to_string())?);
            let cases = cases_of(package)?;
            versions.push(self.tools.version(package, &cases, &self.engine, &loaded)?);
            all_cases.extend(cases);
            anyhow::Ok(loaded)
        };
        let (old, new, sets) = (load(old)?, load(new)?, &self.tools.sets);
        let tables = given_tables::tables_for(&[&old, &new], &all_cases);
        let failed_in_both = &Cell::new(0);
        let (before, after) = (self.gate(&old, &tables), self.gate(&new, &tables));
        let finder = LeniencyFinder { old: before, new: after, failed_in_both };
        let mut report = self.search(&versions).find_first(finder)?;
        let screened = given_tables::screened_tools(&old, sets);
        let unscreened = Vec::from_iter(screened.into_iter().filter(|tool| !new.screens(tool)));
        if report.findings.is_empty() && !unscreened.is_empty() {
            let message =
                format!("no policy screens those of `{}` any more", unscreened.join("`, `"));
            report.findings.push(Finding { calls: Vec::new(), needs_approvals: false, message });
        }

        let (mut warnings, count) = (self.tools.gaps(&versions, &report)?, failed_in_both.get());
        warnings.extend(given_tables::gaps(&[&old, &new], &tables, sets));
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

    fn gate(&self, bundle: &Arc<LoadedBundle>, tables: &GivenTables) -> BundleGate<'_> {
        BundleGate {
            engine: Arc::clone(&self.engine),
            bundle: Arc::clone(bundle),
            tables: Arc::new(tables.clone()),
            tool_sets: &self.tools.sets,
            place: &self.place,
            limits: self.limits,
        }
    }
}

fn cases_of(Package { bundle, tests, .. }: &Package) -> Result<Vec<Case>> {
    let located = |error| lockgate_files::located(bundle.show_file(TESTS_FILE).as_ref(), error);
    Ok(tests.as_ref().map(cases_of_tests).transpose().map_err(located)?.unwrap_or_default())
}
