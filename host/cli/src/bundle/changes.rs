//! Prints what a candidate would change.

use lockgate_api::{ChangeExample, ChangeGroup, ResultChange, ResultChangeGroup};
use lockgate_gate::Name;

pub fn lines(calls: &[ChangeGroup], results: &[ResultChangeGroup]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |count: &u64, what: String, is_looser: bool, examples: &[ChangeExample]| {
        let direction = if is_looser { "MORE PERMISSIVE" } else { "stricter" };
        lines.push(format!("{count:>7}  {what}  {direction}"));
        for ChangeExample { run, tool_call_id, arguments, .. } in examples {
            let arguments = arguments.as_deref().unwrap_or_default();
            lines.push(format!("         {run} {tool_call_id} {arguments}").trim_end().into());
        }
    };
    for ChangeGroup { count, tool, from, to, more_permissive, examples } in calls {
        add(count, format!("{tool}: {from} -> {to}"), *more_permissive, examples);
    }
    for ResultChangeGroup { count, tool, change, examples } in results {
        let ResultChange { from, to, more_permissive } = change;
        add(count, format!("result of {tool}: {from} -> {to}"), *more_permissive, examples);
    }
    lines
}

pub fn counters_dropped(policy: &Name) -> String {
    format!(
        "warning: any counters that `{policy}` keeps are reset, since no policy goes on with them. \
         If it is renamed, keep them with `counters = \"{policy}\"` under its new name in bundle.toml"
    )
}
