//! Verdicts that a candidate would change, grouped by tool and reason.

use std::collections::BTreeMap;

use lockgate_gate::{CallId, Verdict};
use lockgate_service::Standing;
use serde::Serialize;

const EXAMPLES_EACH: usize = 3;
const ARGUMENT_CHARACTERS_SHOWN: usize = 300;

#[derive(Default)]
pub struct Changes(BTreeMap<(String, String, String), Group>);

#[derive(Serialize)]
pub struct Group {
    tool: String,
    from: Standing,
    to: Standing,
    pub more_permissive: bool,
    pub count: u64,
    examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    pub run: String,
    pub tool_call_id: CallId,
    /// Their start, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    /// The candidate's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(ARGUMENT_CHARACTERS_SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

impl Changes {
    /// Does nothing if the two answers are the same.
    pub fn add(
        &mut self,
        tool: &str,
        from: Standing,
        to: Standing,
        example: impl FnOnce() -> Example,
    ) {
        if !to.differs_from(&from) {
            return;
        }
        let group =
            self.0.entry((tool.into(), shown(&from), shown(&to))).or_insert_with(|| Group {
                tool: tool.into(),
                more_permissive: to.is_looser_than(&from),
                from,
                to,
                count: 0,
                examples: Vec::new(),
            });
        group.count += 1;
        if group.examples.len() < EXAMPLES_EACH {
            group.examples.push(example());
        }
    }

    /// The more permissive first, and then the largest.
    pub fn into_groups(self) -> Vec<Group> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_by_key(|group| (!group.more_permissive, std::cmp::Reverse(group.count)));
        groups
    }
}

impl Group {
    pub fn lines(&self) -> Vec<String> {
        let direction = if self.more_permissive { "MORE PERMISSIVE" } else { "stricter" };
        let heading = format!(
            "{:>7}  {}: {} -> {}  {direction}",
            self.count,
            self.tool,
            shown(&self.from),
            shown(&self.to)
        );
        let example = |Example { run, tool_call_id, arguments, .. }: &Example| {
            format!("         {run} {tool_call_id} {}", arguments.as_deref().unwrap_or_default())
                .trim_end()
                .to_owned()
        };
        [heading].into_iter().chain(self.examples.iter().map(example)).collect()
    }
}

fn shown(
    Standing { verdict, source, code, reviewers, falls_back_to_allow, .. }: &Standing,
) -> String {
    let reviewers: String = reviewers.iter().map(|who| format!(", {who}")).collect();
    let fallback = if *falls_back_to_allow { ", or allow if autonomous" } else { "" };
    match (verdict, code.as_str()) {
        (Verdict::Allow, "allowed") => verdict.to_string(),
        _ => format!("{verdict} [{source}: {code}{reviewers}{fallback}]"),
    }
}
