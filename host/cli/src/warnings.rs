//! What an author or an operator should know of a bundle, or of how it fits a run.

use std::collections::BTreeMap;

use lockgate_api::RunCreated;
use lockgate_engine::{Bundle, builtin};

use crate::terminal;

const TOOLS_SHOWN_MAX: usize = 20;

pub fn of_run(created: &RunCreated, bundle: Option<&Bundle>) -> Vec<String> {
    let mut unknown = BTreeMap::<_, Vec<_>>::new();
    for found in &created.unknown_tools {
        unknown.entry(&found.bundle).or_default().push(format!("`{}`", found.tool));
    }
    let unknown = unknown.into_iter().map(|(bundle, tools)| {
        let (shown, rest) = tools.split_at(tools.len().min(TOOLS_SHOWN_MAX));
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!(
            "bundle `{bundle}` was not written for {}{more}, which its tools.json lacks",
            shown.join(", ")
        )
    });
    created
        .warnings
        .iter()
        .map(|warning| lockgate_authoring::show_warning(warning, bundle))
        .chain(unknown)
        .collect()
}

pub fn report_outdated_modules(bundle: &Bundle) {
    for policy in &bundle.manifest().policies {
        if let Some(why) = builtin::outdated(policy.module) {
            terminal::report("warning", format_args!("policy `{}`: {why}", policy.name));
        }
    }
}
