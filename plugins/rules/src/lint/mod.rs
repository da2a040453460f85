//! Finds rules that cannot mean what their author meant, whatever the tools are. It reports only
//! what it can show, so a rule that it passes may still never match.

mod constraint;
mod counters;
mod index;
mod open_ask;
mod region;
mod results;
mod set;
mod shadow;

use std::collections::BTreeSet;

use self::{
    constraint::Constraint,
    index::Index,
    region::{Key, Region},
    set::{Cut, Set, Side},
};
use crate::{
    Rules, inserted,
    literal::Literal,
    logic::{Always, Match, Maybe, Never},
    rule::Rule,
    value::Test,
    yaml::Error,
};

struct Entry<'r> {
    rule: &'r Rule,
    region: Region<'r>,
}

/// A line, and what is wrong there.
type Problem = (usize, String);

pub fn can_pass(test: &Test) -> bool {
    !Constraint::of_checks(&test.checks).set.is_empty()
}

/// Whether a test of a total passes for every number from `least` to `most`, for some, or for none.
pub fn passes_between(test: &Test, least: u32, most: u32) -> Match {
    let passing = Constraint::of_checks(&test.checks).set;
    let end = if most == u32::MAX { Cut::Texts } else { Cut::Number(most.into(), Side::After) };
    match Set::between(Cut::before(least), end) {
        range if range.is_subset(&passing) => Always,
        range if range.is_disjoint(&passing) => Never,
        _ => Maybe,
    }
}

pub fn passes_some_count(test: &Test) -> bool {
    let passing = Constraint::of_checks(&test.checks).set.intersection(&Set::at_least(0));
    passing.stretches().iter().any(counters::has_whole_number)
}

pub fn problems(rules: &Rules) -> Vec<Error> {
    let mut problems = counters::problems(rules);
    if problems.is_empty() {
        let entries = entries(rules);
        let index = Index::new(&entries);
        problems
            .extend((0..entries.len()).filter_map(|rank| shadow::problem(&entries, &index, rank)));
        problems.extend(open_ask::problems(rules, &entries, &index));
    }
    problems.extend(results::problems(&rules.results));
    let problems: BTreeSet<Problem> = inserted(problems);
    problems.into_iter().map(|(line, problem)| Error { line, problem }).collect()
}

/// Whether the rules leave nothing to the default, among calls of these tools that are not opaque.
/// Each tool comes with the arguments that it always has, as numbers.
pub fn decide_every_call(rules: &Rules, tools: &[(&str, Vec<&str>)]) -> bool {
    let entries = entries(rules);
    let index = Index::new(&entries);
    tools.iter().all(|(tool, numbers)| {
        let mut region = Region::default();
        region.entry(&Key::Tool).set = Set::of(Some(Cut::around(&Literal::Text((*tool).into()))));
        for name in numbers {
            region.entry(&Key::Argument((*name).into())).set = Set::numbers();
        }
        shadow::covering(&region, index.near(&region, entries.len()), &entries).is_some()
    })
}

fn entries(rules: &Rules) -> Vec<Entry<'_>> {
    rules
        .by_precedence()
        .map(|(_, rule)| Entry { rule, region: Region::of(&rule.conditions) })
        .collect()
}

impl Entry<'_> {
    fn line(&self) -> usize {
        self.rule.conditions.line
    }

    /// As a message names it.
    fn title(&self) -> String {
        format!("`{}` (line {})", self.rule.answer.code, self.line())
    }
}
