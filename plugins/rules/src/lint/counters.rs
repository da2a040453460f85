//! Tests on totals that can never hold, or that could be read in two ways.

use std::ops::Range;

use super::{
    Problem,
    constraint::Constraint,
    set::{Cut, Set, Side},
};
use crate::{Rules, conditions::Conditions, counters::Definition, rule::Rule, value::Test};

pub fn problems(rules: &Rules) -> Vec<Problem> {
    let mut problems = Vec::new();
    if rules.counters.is_empty() {
        return problems;
    }
    let mut readers = vec![0; rules.counters.len()];
    for rule in &rules.rules {
        check(rules, &rule.conditions, &Set::texts().into(), &mut readers, &mut problems);
    }
    for (unread, _) in rules.counters.iter().zip(&readers).filter(|(_, readers)| **readers == 0) {
        problems.extend(
            rules.rules.iter().find_map(|rule| mistaken_for(unread, rule, rules, &readers)),
        );
    }
    problems
}

fn check<'r>(
    rules: &Rules,
    conditions: &'r Conditions,
    tools_around: &Constraint<'r>,
    readers: &mut [usize],
    problems: &mut Vec<Problem>,
) {
    let mut tools = tools_around.clone();
    conditions.tools.iter().for_each(|own| tools.narrow(&Constraint::of_tools(own)));
    if !conditions.names_tool && !conditions.tools.is_empty() && tools.set.is_empty() {
        let problem = "with no `tool`, a rule is about the calls that its counters count, and no \
                       call is counted by all of these: name the tools that it is about";
        problems.push((conditions.line, problem.into()));
    }
    for (index, test) in &conditions.counters {
        readers[*index] += 1;
        let problem = problem(&rules.counters[*index], test, conditions.names_tool, &tools);
        problems.extend(problem.map(|problem| (test.line, problem)));
    }
    for exception in conditions.unless.iter() {
        check(rules, exception, &tools, readers, problems);
    }
}

fn problem(
    counter: &Definition,
    test: &Test,
    names_tool: bool,
    tools: &Constraint<'_>,
) -> Option<String> {
    let (name, counts_calls) = (&counter.name, counter.add.is_none());
    let passing = Constraint::of_checks(&test.checks).set;
    let includes_call = counts_calls && (!names_tool || counts_all(counter, &tools.set));
    let possible = passing.intersection(&Set::at_least(includes_call.into()));
    if possible.is_empty() || (counts_calls && !possible.stretches().iter().any(has_whole_number)) {
        let total = match (counts_calls, includes_call) {
            (true, true) => "it counts calls, this one included, so it is a whole number from 1",
            (true, false) => "it counts calls, so it is a whole number from 0",
            (false, _) => "a total is never below 0",
        };
        return Some(format!("this test of `{name}` can never hold: {total}"));
    }
    if names_tool || counter.tools.is_none() {
        return None;
    }
    let reason = if passing.has_missing() {
        "`not` could hold for the calls that it does not count"
    } else if counts_calls && Set::at_least(1).is_subset(&passing) {
        "this holds for every call that it counts, the first included"
    } else {
        return None;
    };
    Some(format!(
        "this test of `{name}` is ambiguous with no `tool`: {reason}. For the calls that it counts, \
         give the rule the counter's `tool`. For other calls, name their tools, or write `tool: '*'`"
    ))
}

fn counts_all(counter: &Definition, tools: &Set) -> bool {
    let counted = counter.tools.as_deref().map(Constraint::of_tools);
    counted.is_none_or(|counted| counted.is_exact() && tools.is_subset(&counted.set))
}

pub fn has_whole_number(stretch: &Range<Cut>) -> bool {
    let (Cut::Number(start, start_side), Cut::Number(end, end_side)) =
        (&stretch.start, &stretch.end)
    else {
        return true;
    };
    let (start, end) = (start.rounded(), end.rounded());
    let least = if *start_side == Side::After { start.floor() + 1.0 } else { start.ceil() };
    least < end || (least == end && *end_side == Side::After)
}

/// A counter that nothing reads may be gathering a total for a rule to come. It is a slip if a rule
/// that is named after it, or is about its tools, shares another tool's or another rule's counter.
fn mistaken_for(
    unread: &Definition,
    rule: &Rule,
    rules: &Rules,
    readers: &[usize],
) -> Option<Problem> {
    let [(index, test)] = &rule.conditions.counters[..] else { return None };
    let (read, name) = (&rules.counters[*index], rule.answer.code);
    let is_named_after =
        |counter: &Definition| format!("_{name}_").contains(&format!("_{}_", counter.name));
    let is_about_its_tools = || {
        let ([tools], true) = (&rule.conditions.tools[..], rule.conditions.names_tool) else {
            return false;
        };
        let tools = Constraint::of_tools(tools).set;
        let is_uncounted = |counted| Constraint::of_tools(counted).set.is_disjoint(&tools);
        unread.tools.is_some()
            && counts_all(unread, &tools)
            && read.tools.as_deref().is_some_and(is_uncounted)
    };
    let is_slip = readers[*index] > 1
        && !is_named_after(read)
        && (is_named_after(unread)
            || (read.add.is_some() && unread.add.is_some() && is_about_its_tools()));
    is_slip.then(|| {
        let (unread, line, read) = (&unread.name, unread.line, &read.name);
        let problem = format!(
            "the rule `{name}` tests `{read}`, and nothing tests the counter `{unread}` (line {line}); \
             did you mean `{unread}`? If not, remove that counter"
        );
        (test.line, problem)
    })
}
