//! Verdicts that a candidate would change, grouped by tool and reason.

use std::collections::BTreeMap;

use lockgate_api::{ChangeExample, ChangeGroup, Standing};

const EXAMPLES_EACH: usize = 3;

#[derive(Default)]
pub struct Changes(BTreeMap<(String, String, String), ChangeGroup>);

impl Changes {
    /// Does nothing if the two answers are the same.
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

    /// The more permissive first, and then the largest.
    pub fn into_groups(self) -> Vec<ChangeGroup> {
        let mut groups: Vec<_> = self.0.into_values().collect();
        groups.sort_by_key(|group| (!group.more_permissive, std::cmp::Reverse(group.count)));
        groups
    }
}
