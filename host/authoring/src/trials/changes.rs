//! Verdicts that a candidate would change, grouped by tool and reason.

use std::collections::BTreeMap;

use lockgate_api::{ChangeExample, ChangeGroup, Standing};

const EXAMPLES_EACH: usize = 3;

#[derive(Default)]
pub struct Changes(BTreeMap<(String, String, String), ChangeGroup>);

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
        let group =
            self.0.entry((tool.into(), from.to_string(), to.to_string())).or_insert_with(|| {
                ChangeGroup {
                    tool: tool.into(),
                    more_permissive: to.is_looser_than(&from),
                    from,
                    to,
                    count: 0,
                    examples: Vec::new(),
                }
            });
        group.count += 1;
        if group.examples.len() < EXAMPLES_EACH {
            group.examples.push(example());
        }
    }

    /// Returns the groups: the more permissive ones first, and then by size.
    pub fn into_groups(self) -> Vec<ChangeGroup> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_by_key(|group| (!group.more_permissive, std::cmp::Reverse(group.count)));
        groups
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
        let groups = changes.into_groups();
        let found: Vec<_> =
            groups.iter().map(|group| (&*group.tool, group.count, group.examples.len())).collect();
        assert_eq!(found, [("looser", 1, 1), ("many", 4, 3), ("few", 3, 3)]);
    }
}
