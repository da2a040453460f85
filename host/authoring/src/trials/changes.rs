//! Verdicts and results that a candidate would change, grouped by tool and reason.

use std::{cmp::Reverse, collections::BTreeMap};

use lockgate_api::{ChangeExample, ChangeGroup, ResultChange, ResultChangeGroup, Standing};

const EXAMPLES_EACH: usize = 3;

#[derive(Default)]
pub struct Changes {
    calls: BTreeMap<(String, String, String), ChangeGroup>,
    results: BTreeMap<(String, String, String, bool), ResultChangeGroup>,
}

impl Changes {
    /// Counts a change. Does nothing if the two answers are the same.
    pub fn add(
        &mut self,
        tool: &str,
        from: Standing,
        to: Standing,
        example: impl FnOnce() -> ChangeExample,
    ) {
        if !to.differs_from(&from) {
            return;
        }
        let group = self
            .calls
            .entry((tool.into(), from.to_string(), to.to_string()))
            .or_insert_with(|| ChangeGroup {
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

    /// Counts a change to what is shown of a result.
    pub fn add_result(
        &mut self,
        tool: &str,
        change: ResultChange,
        example: impl FnOnce() -> ChangeExample,
    ) {
        let ResultChange { from, to, more_permissive } = &change;
        let key = (tool.into(), from.to_string(), to.to_string(), *more_permissive);
        let empty =
            || ResultChangeGroup { tool: tool.into(), change, count: 0, examples: Vec::new() };
        let group = self.results.entry(key).or_insert_with(empty);
        group.count += 1;
        if group.examples.len() < EXAMPLES_EACH {
            group.examples.push(example());
        }
    }

    /// Returns the groups of calls and of results: the more permissive ones first, and then by size.
    pub fn into_groups(self) -> (Vec<ChangeGroup>, Vec<ResultChangeGroup>) {
        let mut calls: Vec<_> = self.calls.into_values().collect();
        calls.sort_by_key(|group| (!group.more_permissive, Reverse(group.count)));
        let mut results: Vec<_> = self.results.into_values().collect();
        results.sort_by_key(|group| (!group.change.more_permissive, Reverse(group.count)));
        (calls, results)
    }
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{
        Code, Source,
        Verdict::{Allow, Deny},
    };

    use super::*;

    #[test]
    fn looser_changes_come_first_and_each_group_keeps_a_few_examples() {
        let standing =
            |verdict, code| Standing::new(verdict, Source::Policy, &Code::constant(code), &[]);
        let example = || ChangeExample {
            run: "run".into(),
            tool_call_id: "call".parse().unwrap(),
            arguments: None,
            message: None,
        };
        let mut changes = Changes::default();
        for (tool, from, to, count) in [
            ("few", Allow, Deny, 3),
            ("many", Allow, Deny, 4),
            ("same", Deny, Deny, 9),
            ("looser", Deny, Allow, 1),
        ] {
            for _ in 0..count {
                changes.add(tool, standing(from, "old"), standing(to, "new"), example);
            }
        }
        let (groups, _) = changes.into_groups();
        let found: Vec<_> =
            groups.iter().map(|group| (&*group.tool, group.count, group.examples.len())).collect();
        assert_eq!(found, [("looser", 1, 1), ("many", 4, 3), ("few", 3, 3)]);
    }
}
