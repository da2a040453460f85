//! What `policy explore` and `bundle diff --fail-if-more-permissive` have in common.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use lockgate_authoring::{
    explore::{Call, Finding, Report, Run, Search, Version},
    testing::cases,
};
use lockgate_confinement::quoted;
use lockgate_engine::{Engine, LoadedBundle, Package, TESTS_FILE, builtin};
use lockgate_facts::Place;
use lockgate_gate::{ToolSet, TrustTier, json::canonical};
use serde_json::{Value, json};

use crate::{facts::PlaceArgs, files, settings::Settings, terminal, time};

#[derive(clap::Args)]
#[group(id = "search")]
pub struct Args {
    /// The tools to call, or builtin:coding [default: the bundle's tools.json, and those of its tests].
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// The same seed makes the same calls [default: 0].
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// About how many calls to try [default: 6000, or 250 for each tool if that is more].
    #[arg(long, value_name = "CALLS", value_parser = clap::value_parser!(u64).range(100..=100_000_000))]
    budget: Option<u64>,
    #[command(flatten)]
    place: PlaceArgs,
}

/// The sets of tools to search.
#[derive(Default)]
pub struct Tools {
    pub sets: Vec<ToolSet>,
    /// What `--tools` would take for each.
    names: Vec<String>,
}

impl Args {
    pub fn is_any_given(&self) -> bool {
        self.tools.is_some() || self.seed.is_some() || self.budget.is_some()
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }

    pub fn place(&self, settings: &Settings) -> Result<Place> {
        let mut place = self.place.place()?;
        place.secrets.extend(settings.secrets.iter().cloned());
        Ok(place)
    }

    pub fn search<'a>(&self, tools: &'a Tools, versions: &'a [Version]) -> Search<'a> {
        let (seed, budget) = (self.seed(), self.budget);
        Search { tool_sets: &tools.sets, versions, seed, budget, now_ms: cases::DEFAULT_NOW_MS }
    }

    /// Each package comes with how it was named.
    pub fn tools(&self, packages: &[(&Path, &Package)], settings: &Settings) -> Result<Tools> {
        let (mut tools, limits) = (Tools::default(), &settings.limits);
        let read = |file: &Path| {
            ToolSet::parse(files::read_tools(file)?.get(), limits)
                .with_context(|| file.display().to_string())
        };
        if let Some(file) = &self.tools {
            tools.add(file.display().to_string(), read(file)?);
        }
        for (given, Package { bundle, tests, .. }) in
            packages.iter().filter(|_| self.tools.is_none())
        {
            let name = |file: &str| match file {
                _ if file.starts_with(builtin::PREFIX) => file.into(),
                _ if given.is_dir() => given.join(file).display().to_string(),
                _ => file.to_owned(),
            };
            if let Some(contract) = bundle.contract() {
                let parse =
                    || anyhow::Ok(ToolSet::parse(ToolSet::array_in(contract)?.get(), limits)?);
                tools.add(name("tools.json"), parse().with_context(|| name("tools.json"))?);
            }
            if let Some(tests) = tests {
                tools.add(
                    name(&tests.tools_name),
                    lockgate_authoring::testing::tools_of_tests(tests, limits)?,
                );
            }
            if let Some(own) = files::builtin_name(given).filter(|own| builtin::tools(own).is_ok())
            {
                tools.add(own.into(), read(given)?);
            }
        }
        ensure!(
            tools.sets.iter().any(|set| set.iter().next().is_some()),
            "there are no tools to make calls of: put a tools.json in the bundle's directory, or give --tools FILE"
        );
        Ok(tools)
    }
}

impl Tools {
    fn add(&mut self, name: String, set: ToolSet) {
        if self.sets.iter().all(|known| known.digest() != set.digest()) {
            self.names.push(name);
            self.sets.push(set);
        }
    }

    /// All that can be read of a version without calling it.
    pub fn version(
        &self,
        package: &Package,
        engine: &Engine,
        loaded: &LoadedBundle,
    ) -> Result<Version> {
        let (bundle, mut version) = (&package.bundle, Version::default());
        let described =
            engine.describe(loaded, self.sets.first().map_or("[]", ToolSet::canonical))?;
        for (policy, (_, description)) in bundle.manifest().policies.iter().zip(described) {
            version.settings.push(bundle.blob(&policy.settings));
            // An interpreter's own constants say nothing of the policy that it runs.
            if description.as_ref().is_none_or(|description| description.branches.is_empty()) {
                version.modules.push(bundle.blob(&policy.module));
            }
            version.descriptions.extend(description);
        }
        if let Some(tests) = &package.tests {
            let located = |problem: String| {
                lockgate_files::located(bundle.show_file(TESTS_FILE).as_ref(), &problem)
            };
            version.examples =
                cases::read(&tests.cases).map_err(located)?.iter().flat_map(calls_of).collect();
        }
        Ok(version)
    }

    /// What the search could not reach. It fails if that is everything.
    pub fn gaps(&self, versions: &[Version], report: &Report) -> Result<Vec<String>> {
        let untried = report.untried.iter();
        let mut gaps: Vec<_> =
            untried.map(|one| format!("`{}` was not tried: {}", one.tool, one.reason)).collect();
        ensure!(report.calls > 0, "no valid call could be made: {}", gaps.join("; "));
        let descriptions = || versions.iter().flat_map(|version| &version.descriptions);
        let named = descriptions().flat_map(|one| &one.tools).map(|tool| tool.name.as_str());
        let is_missing = |name: &&str| {
            !name.ends_with('*') && self.sets.iter().all(|set| set.resolve(name).is_none())
        };
        let missing = Vec::from_iter(named.filter(is_missing).collect::<BTreeSet<_>>());
        if !missing.is_empty() {
            let names = missing.join("`, `");
            gaps.push(format!("not tried, since they are not among the tools: `{names}`"));
        }
        if descriptions().flat_map(|one| &one.inputs).any(|input| input.name == "permissions") {
            gaps.push("a policy reads permissions, and only runs with no agent were tried".into());
        }
        Ok(gaps)
    }

    /// The calls as `check` takes them, and how to make them again.
    pub fn lines(&self, finding: &Finding, bundle: &Path) -> Vec<String> {
        let (Some(first), Some(last)) = (finding.calls.first(), finding.calls.last()) else {
            return Vec::new();
        };
        let line = |call: &Call| {
            let run = if call.run == first.run { "" } else { r#","run":"second""# };
            let (tool, arguments) = (Value::from(&*call.tool), canonical(&call.arguments));
            format!(r#"{{"tool":{tool},"arguments":{arguments}{run}}}"#)
        };
        let mut lines: Vec<_> = finding.calls.iter().map(line).collect();
        let mut needs = Vec::new();
        needs.extend(finding.needs_approvals.then(|| "each earlier ask approved".to_owned()));
        for (which, call) in [("the earlier calls", first), ("the last call", last)] {
            let which =
                if finding.calls.len() > 1 { format!(" for {which}") } else { String::new() };
            let (attributes, mut own) = (&call.run.attributes, Vec::new());
            own.extend(
                (!attributes.is_empty()).then(|| format!("`attributes: {}`", json!(attributes))),
            );
            own.extend(call.now_ms.map(|ms| format!("`now: {}`", time::shown(ms))));
            needs.extend(own.into_iter().map(|need| need + &which));
        }
        needs.dedup();
        let Run { autonomous, confined, read_only, .. } = last.run;
        let flags = [
            (autonomous, " --autonomous"),
            (confined, " --confined"),
            (read_only, " --tier read_only"),
        ];
        let flags: String =
            flags.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| *flag).collect();
        let (bundle, tools) =
            (quoted(&bundle.to_string_lossy()), quoted(&self.names[last.tool_set]));
        lines.push(format!(
            "  to see it: lockgate check --bundle {bundle} --tools {tools}{flags} -"
        ));
        if !needs.is_empty() {
            let needs = needs.join(" and ");
            lines.push(format!(
                "  it also takes {needs}, which a case in {TESTS_FILE} can give and `check` cannot"
            ));
        }
        lines
    }
}

pub fn report_gaps(gaps: &[String]) {
    gaps.iter().for_each(|gap| terminal::report("warning", gap));
}

pub fn disclaimer(report: &Report, seed: u64) -> String {
    format!("{} calls were tried, with seed {seed}. This is a search, not a proof.", report.calls)
}

fn calls_of(case: &cases::Case) -> impl Iterator<Item = Call> {
    let run = Run {
        attributes: case.run.attributes.clone(),
        autonomous: case.run.autonomous == Some(true),
        confined: case.run.confined,
        read_only: case.run.tier == Some(TrustTier::ReadOnly),
        second_run: false,
    };
    case.calls.iter().map(move |call| {
        let arguments = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
        let (tool, arguments) = (call.tool.clone(), arguments.unwrap_or_else(|| json!({})));
        Call { tool_set: 0, tool, arguments, now_ms: call.now_ms, run: run.clone() }
    })
}
