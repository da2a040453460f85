//! Replaces the stand-ins that a project keeps for OPA with Lockgate's own functions.

use std::collections::BTreeSet;

use lockgate_policy::Result;
use rego_engine::{
    ast::{Module, Rule, RuleKind, TermKind},
    builtins::{self, Lookup},
};

use crate::project::Project;

const PACKAGE: &str = "lockgate";
/// A function of either name in the package is always a stand-in.
const RESERVED: [&str; 2] = ["total", "match_paths"];
/// A project may have helpers of these names in a package `lockgate` of its own.
const OTHERS: [&str; 9] = [
    "lookup",
    "in_table",
    "history",
    "origin",
    "origins_in",
    "private_values",
    "count_in_result",
    "redact",
    "withhold",
];

/// Adds the module that `import data.lockgate` finds.
pub fn replace(project: &mut Project) -> Result<()> {
    let (mut replaced, mut has_own_rules) = (BTreeSet::new(), false);
    for module in project.modules.iter_mut().filter(|module| module.package == [PACKAGE]) {
        // A policy that is one file may have any package, and its functions are its own.
        if project.sources[module.file].path.is_empty() {
            return Ok(());
        }
        if holds_stand_ins(module) {
            replaced.extend(module.rules.extract_if(.., |rule| is_hosted(rule)).map(|r| r.name));
        }
        has_own_rules |= !module.rules.is_empty();
    }
    let is_free = |name: &str| {
        let is_package = |module: &Module| module.package.iter().take(2).eq([PACKAGE, name]);
        let in_data = project.data.field(PACKAGE).and_then(|data| data.field(name));
        !has_own_rules && in_data.is_none() && !project.modules.iter().any(is_package)
    };
    let others = OTHERS.into_iter().filter(|name| replaced.contains(*name) || is_free(name));
    let mut source = format!("package {PACKAGE}\n");
    for name in RESERVED.into_iter().chain(others) {
        let parameters = if arity(name) == Some(1) { "a" } else { "a, b" };
        source += &format!("{name}({parameters}) := {PACKAGE}.{name}({parameters})\n");
    }
    project.modules.push(rego_engine::parse(project.sources.len(), &source)?);
    Ok(())
}

fn arity(name: &str) -> Option<usize> {
    match builtins::lookup(&format!("{PACKAGE}.{name}")) {
        Lookup::Found(builtin) => Some(builtin.arity),
        _ => None,
    }
}

fn is_hosted(rule: &Rule) -> bool {
    let (name, RuleKind::Function(parameters)) = (rule.name.as_str(), &rule.kind) else {
        return false;
    };
    (RESERVED.contains(&name) || OTHERS.contains(&name)) && arity(name) == Some(parameters.len())
}

/// A helper has a use for its arguments, and most stand-ins have none.
fn holds_stand_ins(module: &Module) -> bool {
    let ignores_arguments = |rule: &Rule| {
        let RuleKind::Function(parameters) = &rule.kind else { return false };
        parameters.iter().all(|term| matches!(&term.kind, TermKind::Var(name) if name == "_"))
    };
    let mut hosted = module.rules.iter().filter(|rule| is_hosted(rule));
    hosted.any(|rule| RESERVED.contains(&rule.name.as_str()) || ignores_arguments(rule))
}
