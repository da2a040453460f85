//! Chooses the tools that a search calls, and reads what it can of a bundle without calling it.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, ensure};
use lockgate_engine::{CONTRACT_FILE, Engine, LoadedBundle, Package, builtin};
use lockgate_gate::{Limits, ToolSet, TrustTier};
use serde_json::{Value, json};

use super::{Call, Report, Run, Version};
use crate::{
    bundles::{builtin_name, read_tools},
    testing::{cases, tools_of_tests},
};

/// The sets of tools to search.
#[derive(Default)]
pub struct SearchTools {
    pub sets: Vec<ToolSet>,
    /// Each set's file, or its built-in name.
    pub names: Vec<String>,
}

impl SearchTools {
    /// Reads the `chosen` file, or else each package's `tools.json` and the tools of its tests.
    /// Each package comes with the path that it was named by.
    pub fn read(
        chosen: Option<&Path>,
        packages: &[(&Path, &Package)],
        limits: &Limits,
    ) -> Result<Self> {
        let mut tools = Self::default();
        let read = |file: &Path| {
            ToolSet::parse(read_tools(file)?.get(), limits)
                .with_context(|| file.display().to_string())
        };
        if let Some(file) = chosen {
            tools.add(file.display().to_string(), read(file)?);
        }
        for (given, Package { bundle, tests, .. }) in packages.iter().filter(|_| chosen.is_none()) {
            let name = |file: &str| match file {
                _ if file.starts_with(builtin::PREFIX) => file.into(),
                _ if given.is_dir() => given.join(file).display().to_string(),
                _ => file.to_owned(),
            };
            // Tests of the contract's own tools have them with their declarations.
            let is_tested = tests.as_ref().is_some_and(|tests| tests.tools_name == CONTRACT_FILE);
            if let Some(contract) = bundle.contract().filter(|_| !is_tested) {
                let parse =
                    || anyhow::Ok(ToolSet::parse(ToolSet::array_in(contract)?.get(), limits)?);
                tools.add(name("tools.json"), parse().with_context(|| name("tools.json"))?);
            }
            if let Some(tests) = tests {
                tools.add(name(&tests.tools_name), tools_of_tests(tests, limits)?);
            }
            if let Some(own) = builtin_name(given).filter(|own| builtin::tools(own).is_ok()) {
                tools.add(own.into(), read(given)?);
            }
        }
        ensure!(
            tools.sets.iter().any(|set| set.iter().next().is_some()),
            "there are no tools to make calls of: put a tools.json in the bundle's directory, or give --tools FILE"
        );
        Ok(tools)
    }

    fn add(&mut self, name: String, set: ToolSet) {
        if self.sets.iter().all(|known| known.digest() != set.digest()) {
            self.names.push(name);
            self.sets.push(set);
        }
    }

    /// Gathers all that can be read of a version without calling it.
    pub(super) fn version(
        &self,
        package: &Package,
        cases: &[cases::Case],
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
        version.examples = cases.iter().flat_map(calls_of).collect();
        Ok(version)
    }

    /// Lists what the search could not reach. It fails if that is everything.
    pub(super) fn gaps(&self, versions: &[Version], report: &Report) -> Result<Vec<String>> {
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
