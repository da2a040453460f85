//! Finds the mistakes that concern the decision as a whole.

mod answers;
mod asks;
mod counters;
pub mod results;
mod unread;

use std::collections::BTreeSet;

use rego_engine::{Location, Program, Value, ast::Module};

use crate::{
    analysis::{Case, Findings, Index, Shape, child},
    details,
    project::Project,
};

type Problems = BTreeSet<(Location, String)>;

pub struct Decision<'a> {
    pub project: &'a Project,
    pub program: &'a Program,
    pub index: &'a Index<'a>,
    /// One module of the package that decides.
    pub module: &'a Module,
    pub found: &'a Findings,
    /// Whether the rule `results` screens results, and is no mere helper.
    pub screens: bool,
}

impl Decision<'_> {
    pub fn problems(&self) -> Problems {
        let mut problems = self.found.problems.clone();
        unread::check(self, &mut problems);
        answers::check(self, &mut problems);
        results::check(self, &mut problems);
        // These would only repeat what a misspelt name has caused.
        if problems.is_empty() {
            asks::check(self, &mut problems);
            counters::check(self, &mut problems);
        }
        problems
    }

    /// A case for each branch of one of the decision's rules.
    fn cases(&self, rule: &str) -> Option<&[Case]> {
        self.found.rules.get(&child(&self.module.package, rule)).map(Vec::as_slice)
    }

    /// Whether the policy has such a rule, though it may be in parts such as `allow.refunds`.
    fn has(&self, rule: &str) -> bool {
        self.index.resolve(self.module, rule).is_some()
    }
}

/// The denials, asks or additions that one branch of a rule may give.
fn items(case: &Case) -> Vec<Case> {
    let of_leaf = |leaf: Case| {
        let shapes = match &leaf.shape {
            Shape::Known(value, origin) => {
                let known = |item: &Value| Shape::Known(item.clone(), *origin);
                details::items(value).into_iter().map(known).collect()
            }
            Shape::Array(items) => items.to_vec(),
            Shape::Collection(entry) => vec![entry.1.clone()],
            other => vec![other.clone()],
        };
        shapes.into_iter().flat_map(move |shape| Case { shape, ..leaf.clone() }.leaves())
    };
    case.leaves().into_iter().flat_map(of_leaf).collect()
}

/// The values that a part of `whole` may have.
fn parts(whole: &Case, shape: &Shape) -> Vec<Case> {
    Case { shape: shape.clone(), ..whole.clone() }.leaves()
}
