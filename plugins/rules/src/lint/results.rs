//! Rules for results that can never match, or never matter.

use super::{Problem, region::Region};
use crate::results::{Action, ResultRule};

pub fn problems(rules: &[ResultRule]) -> Vec<Problem> {
    let regions: Vec<_> = rules.iter().map(|rule| Region::of(&rule.conditions)).collect();
    let problem = |(index, rule): (usize, &ResultRule)| {
        // Every rule that withholds comes before any that redacts.
        let ahead = if rule.action == Action::Redact { rules } else { &rules[..index] };
        let hides = |(other, region): &(&ResultRule, &Region<'_>)| {
            other.selectors.is_empty()
                && !other.conditions.has_subjects()
                && regions[index].is_within(region)
        };
        let why = match regions[index].is_empty() {
            true if rule.conditions.unless.is_empty() => {
                "its conditions contradict each other".into()
            }
            true => "its `unless` covers every result that it is about".into(),
            false => {
                let (other, _) = ahead.iter().zip(&regions).find(hides)?;
                let (name, line) = (other.code, other.conditions.line);
                format!("every result that it is about is withheld by `{name}` (line {line})")
            }
        };
        Some((rule.conditions.line, format!("the rule `{}` can never match: {why}", rule.code)))
    };
    rules.iter().enumerate().filter_map(problem).collect()
}
