//! Finds the package whose rules decide.

use std::collections::BTreeMap;

use lockgate_policy::Result;
use lockgate_yaml::nearest;
use rego_engine::{
    Location,
    ast::{Module, Rule, RuleKind},
};

use crate::{answer::DECIDING, project::Project, wording::suggestion};

/// One module of it.
pub fn deciding(project: &Project) -> Result<&Module> {
    let by_name = |module: &'_ Module| module.package.join(".");
    let modules = || project.policy_modules().filter(|module| !project.is_lockgates(module.file));
    let candidates = modules().filter(|module| module.rules.iter().any(decides));
    let candidates: BTreeMap<_, _> = candidates.map(|module| (by_name(module), module)).collect();
    let names = || candidates.keys().map(String::as_str);
    let named = project.package.as_deref().map(|name| name.strip_prefix("data.").unwrap_or(name));
    if let Some(module) = candidates.get(named.unwrap_or("main")) {
        return Ok(module);
    }
    Err(match (named, candidates.values().next()) {
        (_, None) => {
            let wanted = named.unwrap_or("main");
            let module = modules().find(|module| by_name(module) == wanted).or(modules().next());
            module.map_or("there is no .rego file".into(), |module| no_decision(project, module))
        }
        (Some(name), _) => format!(
            "bundle.toml names the package `{name}`, and no such package has a decision rule; {}",
            suggestion(name, names())
        ),
        (None, Some(only)) if candidates.len() == 1 => return Ok(only),
        (None, Some(first)) => format!(
            "several packages have a decision rule: {}; say which decides with `package = \"{}\"` \
             under [[policy]] in bundle.toml, or use them all from a package `main`",
            names().collect::<Vec<_>>().join(", "),
            by_name(first)
        ),
    }
    .into())
}

fn decides(rule: &Rule) -> bool {
    DECIDING.contains(&rule.name.as_str()) && !matches!(rule.kind, RuleKind::Function(_))
}

fn no_decision(project: &Project, module: &Module) -> String {
    let problem = format!("the policy has none of the rules {}", DECIDING.join(", "));
    let mut rules = module.rules.iter();
    let (line, advice) = rules
        .find_map(|rule| Some((rule, nearest(&rule.name, DECIDING)?)))
        .map(|(rule, meant)| (rule.line, format!("; did you mean `{meant}` for `{}`?", rule.name)))
        .unwrap_or((module.package_line, String::new()));
    project.message(Location { file: module.file, line }, &(problem + &advice))
}
