//! Prints what a candidate would change.

use lockgate_api::{ChangeExample, ChangeGroup};
use lockgate_gate::Name;

pub fn lines(group: &ChangeGroup) -> Vec<String> {
    let ChangeGroup { count, tool, from, to, .. } = group;
    let direction = if group.more_permissive { "MORE PERMISSIVE" } else { "stricter" };
    let example = |ChangeExample { run, tool_call_id, arguments, .. }: &ChangeExample| {
        format!("         {run} {tool_call_id} {}", arguments.as_deref().unwrap_or_default())
            .trim_end()
            .to_owned()
    };
    let heading = format!("{count:>7}  {tool}: {from} -> {to}  {direction}");
    [heading].into_iter().chain(group.examples.iter().map(example)).collect()
}

pub fn counters_dropped(policy: &Name) -> String {
    format!(
        "warning: any counters that `{policy}` keeps are reset, since no policy goes on with them. \
         If it is renamed, keep them with `counters = \"{policy}\"` under its new name in bundle.toml"
    )
}
