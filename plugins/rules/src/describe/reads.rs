//! The arguments that the rules read.

use std::collections::BTreeSet;

use lockgate_policy::description::{Bound, Read, Type};

use super::{Describer, contract::Selection, location, named};
use crate::{
    conditions::Conditions,
    counters::{Argument, Definition},
    inserted,
    literal::Literal,
    logic::Always,
    spelling,
    value::{Check, CheckKind, Test},
};

/// How a test bears on its rule. One that can never pass is a mistake only if the rule needs it to.
#[derive(Clone, Copy)]
pub struct Stance {
    /// Under `not`.
    pub is_negated: bool,
    pub is_exception: bool,
    /// A tool that the rule names, and that lacks the argument, would slip past it.
    pub in_each: bool,
    /// The tools are those of the rule's counters.
    pub is_implied: bool,
}

impl Describer<'_> {
    pub(super) fn argument(
        &mut self,
        path: Vec<String>,
        test: &Test,
        tools: &Selection<'_>,
        stance: Stance,
    ) {
        let stance = Stance { in_each: stance.in_each && test.needs_value(), ..stance };
        let mut read =
            Read { path: path.clone(), location: location(test.line), ..Read::default() };
        let within = |keys: Vec<String>| [path.clone(), keys].concat();
        let mut is_described_within = false;
        for check in &test.checks {
            match &check.kind {
                CheckKind::OneOf(literals) => compared_with(&mut read, literals),
                CheckKind::Compare(bound, _) => {
                    read.types = vec![Type::Number];
                    read.bounds.push(match check.key {
                        "above" => Bound::Above(bound.to_string()),
                        "at_least" => Bound::AtLeast(bound.to_string()),
                        "below" => Bound::Below(bound.to_string()),
                        _ => Bound::AtMost(bound.to_string()),
                    });
                }
                CheckKind::Text(..) | CheckKind::Matches(_) => {
                    read.types = vec![Type::String];
                    self.text_check(&path, check, tools);
                }
                CheckKind::InTable(_) | CheckKind::Origin(_) if read.types.is_empty() => {
                    read.types = vec![Type::Number, Type::String];
                }
                CheckKind::Exists(_)
                | CheckKind::InTable(_)
                | CheckKind::Origin(_)
                | CheckKind::Mentions(_)
                | CheckKind::Private(_) => {}
                CheckKind::Any(inner) | CheckKind::All(inner) => {
                    read.types = vec![Type::Array];
                    self.argument(within(vec!["*".into()]), inner, tools, stance);
                }
                CheckKind::Fields(tests) => {
                    is_described_within = true;
                    for (field, inner) in &tests.0 {
                        self.argument(within(self.contract.keys_of(field)), inner, tools, stance);
                    }
                }
                CheckKind::Not(inner) => {
                    is_described_within = true;
                    let stance = Stance { is_negated: true, in_each: false, ..stance };
                    self.argument(path.clone(), inner, tools, stance);
                }
            }
        }
        if is_described_within && test.checks.len() == 1 {
            return;
        }
        if stance.is_negated || stance.is_exception {
            read.bounds.clear();
        }
        if path.iter().any(|key| key.ends_with(']')) {
            read.hint = Some("an item of a list is written `items.0`".into());
        } else if stance.is_implied && read.hint.is_none() {
            read.hint =
                Some("with no `tool`, a rule is about the calls that its counters count".into());
        }
        self.read(read, tools, stance.in_each);
    }

    /// Only the rules can run their own checks on the values of an `enum`.
    fn text_check(&mut self, path: &[String], check: &Check, tools: &Selection<'_>) {
        let Some(choices) = self.contract.choices(tools, path) else { return };
        if !choices.iter().any(|choice| check.evaluate(Some(&(*choice).into())) == Always) {
            let (path, text) = (path.join("."), check.node.text().unwrap_or(""));
            let (key, choices) = (check.key, choices.join(", "));
            let problem =
                format!("no value of `{path}` passes `{key}: {text}`; it is one of: {choices}");
            self.description.problems.push(named(problem, check.node.line()));
        }
    }

    /// An argument of a counter's `by` or `add`, or of `same`.
    pub(super) fn counted_argument(
        &mut self,
        argument: &Argument,
        wanted: Option<Type>,
        tools: &Selection<'_>,
        hint: Option<String>,
    ) {
        let (path, types) = (self.contract.keys_of(&argument.path), wanted.into_iter().collect());
        self.read(
            Read { path, types, hint, location: location(argument.line), ..Read::default() },
            tools,
            true,
        );
    }

    /// A tool that a counter does not count says by its own arguments which total is meant.
    pub(super) fn borrowed_counter(
        &mut self,
        counter: &Definition,
        conditions: &Conditions,
        tools: &Selection<'_>,
    ) {
        let Selection::These(tools) = tools else { return };
        let others = tools.keys().filter(|tool| !counter.counts(tool));
        let others = Selection::These(inserted(others.map(|tool| (*tool, !tool.ends_with('*')))));
        let tested = || conditions.arguments.iter().flat_map(|tests| &tests.0);
        for by in &counter.by {
            if !tested().any(|(path, test)| *path == by.path && test.needs_value()) {
                let hint = format!(
                    "the counter `{}` keeps a total for each `{}`, so a call must have one to read it",
                    counter.name, by.path
                );
                let argument = Argument { path: by.path.clone(), line: conditions.line };
                self.counted_argument(&argument, None, &others, Some(hint));
            }
        }
    }

    fn read(&mut self, read: Read, selection: &Selection<'_>, in_each: bool) {
        let Some(tools) = selection.names().filter(|_| !read.path.is_empty()) else { return };
        let each = if in_each { selection.spelled_out() } else { Vec::new() };
        let reads = &mut self.description.reads;
        let has_values = !(read.equals.is_empty() && read.bounds.is_empty());
        if each.is_empty() || each == tools {
            reads.push(Read { tools, in_each: !each.is_empty(), ..read });
            return;
        }
        // Those named in full must each have it, but a value may be for those of a pattern.
        let (equals, bounds) = (Vec::new(), Vec::new());
        reads.push(Read { tools: each, in_each: true, equals, bounds, ..read.clone() });
        reads.extend(has_values.then_some(Read { tools, ..read }));
    }
}

fn compared_with(read: &mut Read, literals: &[Literal]) {
    let typed = literals.iter().filter_map(|literal| match literal {
        Literal::Null => None,
        Literal::Boolean(_) => Some((Type::Boolean, literal)),
        Literal::Number(_) => Some((Type::Number, literal)),
        Literal::Text(_) => Some((Type::String, literal)),
    });
    let has = |wanted: &Type| typed.clone().any(|(own, _)| own == *wanted);
    read.types = [Type::Boolean, Type::Number, Type::String].into_iter().filter(has).collect();
    // `[5, "5"]` guards against either spelling, of which a schema will admit only one.
    let (mut texts, mut others) = (BTreeSet::new(), BTreeSet::new());
    for (own, literal) in typed.clone().filter(|_| read.types.len() > 1) {
        if own == Type::String { &mut texts } else { &mut others }.insert(unquoted(literal));
    }
    let is_respelling = |literal: &Literal| {
        !others.is_empty() && [&texts, &others].iter().all(|own| own.contains(&unquoted(literal)))
    };
    let wanted: Vec<_> =
        typed.map(|(_, literal)| literal).filter(|own| !is_respelling(own)).collect();
    read.equals.extend(wanted.iter().map(|literal| literal.to_json()));
    read.hint = wanted.into_iter().find_map(hint);
}

fn unquoted(literal: &Literal) -> String {
    match literal {
        Literal::Text(text) => text.to_string(),
        other => other.to_json().to_string(),
    }
}

/// For the case that the argument is not of the literal's type.
fn hint(literal: &Literal) -> Option<String> {
    let Literal::Text(text) = literal else { return None };
    match (spelling::comparison(text), spelling::likely_number(text)) {
        (Some(test), _) => Some(format!("to compare a number, write `{test}`")),
        (_, Some(amount)) => Some(format!("for the number, write {amount}, without quotes")),
        _ => text
            .parse::<bool>()
            .ok()
            .map(|own| format!("for the boolean, write {own}, without quotes")),
    }
}
