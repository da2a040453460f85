//! Which rules a call is held against, and in what order.

use std::collections::BTreeSet;

use crate::{
    Case,
    index::{Index, Subject},
    logic::{Always, Maybe},
    rule::{ANSWER_KEYS, Kind, Rule},
    yaml::Node,
};

/// Each method answers with indexes into the rules. Those that it leaves out cannot match.
pub struct Precedence {
    denying: Index,
    asking: Index,
    allowing: Index,
    /// The rules that ask where a value came from, other than those that deny.
    testing_origins: Index,
    /// One of each set of allows that differ only in the commands, paths or hosts that they are
    /// filed under. For a call that has none of those, it answers as the others would.
    stand_ins: Index,
}

impl Precedence {
    /// `nodes` are what the rules were read from.
    pub fn new(rules: &[Rule], nodes: &[Node], default_remembers: bool) -> Self {
        let picked = |is_wanted: &mut dyn FnMut(usize, &Rule) -> bool| {
            (0..rules.len()).filter(|at| is_wanted(*at, &rules[*at])).collect()
        };
        let index =
            |numbers, enough| Index::new(numbers, &|at| rules[at].conditions.requirements(enough));
        let of_kind = |kind| picked(&mut |_, rule| rule.answer.kind == kind);
        let testing_origins =
            picked(&mut |_, rule| rule.answer.kind != Kind::Deny && rule.conditions.test_origins());
        let allowing = index(of_kind(Kind::Allow), Always);
        let has_offers = default_remembers || rules.iter().any(|rule| rule.answer.remember);
        let mut seen = BTreeSet::new();
        let stand_ins = picked(&mut |at, Rule { conditions, answer }| {
            has_offers
                && !allowing.finds_all()
                && answer.kind == Kind::Allow
                && conditions.has_subjects()
                && other_conditions(&nodes[at], conditions.commands.is_some())
                    .is_none_or(|others| seen.insert(others))
        });
        Self {
            denying: index(of_kind(Kind::Deny), Maybe),
            asking: index(of_kind(Kind::Ask), Maybe),
            allowing,
            testing_origins: index(testing_origins, Maybe),
            stand_ins: Index::new(stand_ins, &|at| rules[at].conditions.requirements_of_call()),
        }
    }

    /// In the order that they are tried: those that deny come first.
    pub fn to_try(&self, case: &Case<'_, '_>) -> Vec<usize> {
        let mut others = self.asking.find(&Subject::Call(case, Maybe));
        others.extend(self.allowing.find(&Subject::Call(case, Always)));
        others.sort_unstable();
        [self.denying.find(&Subject::Call(case, Maybe)), others].concat()
    }

    /// Enough of the allows to cover each command and path that any allow covers.
    pub fn allowing_in_part(&self, case: &Case<'_, '_>) -> Vec<usize> {
        Index::find_in(&[&self.allowing, &self.stand_ins], &Subject::Call(case, Always))
    }

    pub fn testing_origins(&self, case: &Case<'_, '_>) -> Vec<usize> {
        self.testing_origins.find(&Subject::Call(case, Maybe))
    }
}

/// An allow's conditions as text, without the lists that it is filed under.
fn other_conditions(rule: &Node, has_commands: bool) -> Option<String> {
    let filed: &[_] = if has_commands { &["commands"] } else { &["paths", "hosts"] };
    let mut text = String::new();
    for (key, value) in rule.entries().ok()? {
        match key.text().ok()? {
            key if ANSWER_KEYS.contains(&key) => {}
            key if filed.contains(&key) => text.extend([key, "\n"]),
            key => text.extend([key, &value.json().ok()?.to_string(), "\n"]),
        }
    }
    Some(text)
}
