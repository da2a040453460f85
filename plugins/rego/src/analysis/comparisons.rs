//! Learns from `==`, `<`, `in` and their like when they hold, and what they demand of the input.

use std::collections::BTreeSet;

use lockgate_policy::description::Type;
use rego_engine::Value;

use super::{
    Analyzer,
    conditions::Conditions,
    domain::{Domain, Operator},
    path::Path,
    reads::Demand,
    schema::Field,
    shape::{Case, Origin, Shape},
};
use crate::wording::{a_type, brief, suggestion};

/// A longer list, such as one of payees, is not worth keeping as a condition.
const MEMBERS_MAX: usize = 1_000;
/// The members of one list that `policy explore` is told of.
const CONSTANTS_FROM_A_LIST: usize = 24;
/// The members of a named list or a table that are held against an argument's schema.
const EQUALS_MAX: usize = 200;

/// What a comparison is, besides its operands.
#[derive(Clone, Copy)]
struct Test {
    operator: Operator,
    /// It asks whether any member is equal, and is not about one member that a loop has reached.
    is_membership: bool,
    /// The members are a table's keys, which may include a fallback.
    is_table: bool,
    /// A default that stands in for the field may be what the test is looking for.
    finds_default: bool,
    /// The members are one part of several, and so may all be spare.
    is_part: bool,
    line: u32,
}

impl Analyzer<'_> {
    pub(super) fn compare(
        &mut self,
        operator: Operator,
        left: &Shape,
        right: &Shape,
        line: u32,
    ) -> Conditions {
        let test = Test {
            operator,
            is_membership: false,
            is_table: false,
            finds_default: false,
            is_part: false,
            line,
        };
        self.test(test, left, right)
    }

    /// When `item` is one of `members`.
    pub(super) fn membership(
        &mut self,
        item: &Shape,
        members: &Shape,
        is_table: bool,
        line: u32,
    ) -> Conditions {
        let operator = Operator::Equal;
        let is_membership = !matches!(item, Shape::Member(..));
        self.test(
            Test { operator, is_membership, is_table, finds_default: false, is_part: false, line },
            item,
            members,
        )
    }

    pub(super) fn note_constants(&mut self, shape: &Shape) {
        let values = shape.constants().map_or(&[][..], |(values, _)| values).iter();
        let scalars = values.filter(|value| matches!(value, Value::Number(_) | Value::String(_)));
        self.found.constants.extend(scalars.take(CONSTANTS_FROM_A_LIST).cloned());
    }

    fn test(&mut self, test: Test, left: &Shape, right: &Shape) -> Conditions {
        self.note_constants(left);
        self.note_constants(right);
        let mirrored = Test { operator: test.operator.mirrored(), ..test };
        match (left, right) {
            (Shape::Cases(cases), _) => self.test_cases(test, cases, right),
            (_, Shape::Cases(cases)) => {
                self.test_cases(Test { is_part: true, ..mirrored }, cases, left)
            }
            (Shape::Known(left, left_origin), Shape::Known(right, right_origin)) => {
                if test.operator.holds(left, right) {
                    return Conditions::unknown();
                }
                if *left_origin.max(right_origin) == Origin::Inline {
                    let message = match (left, right) {
                        (Value::Bool(_), Value::Bool(_)) => {
                            "this can never hold: a rule with no default is true or undefined, \
                             so use `not`"
                                .into()
                        }
                        _ => format!(
                            "this can never hold: it compares the constants {} and {}",
                            brief(left),
                            brief(right)
                        ),
                    };
                    self.evident_problem(test.line, message);
                }
                if self.frame.is_supposed { Conditions::never() } else { Conditions::unknown() }
            }
            (Shape::Input(path), _) => {
                if let Shape::Input(other) = right {
                    self.demand_to_match(mirrored, other, left);
                }
                self.test_input(test, path, right)
            }
            (_, Shape::Input(path)) => self.test_input(mirrored, path, left),
            (Shape::Reply { field, .. }, _) => {
                self.check_field(test, "this", left, *field, right);
                let is_tool = matches!(field, Field::Tool) && !test.operator.is_ordering();
                let names = right.constants().filter(|_| is_tool && !self.frame.picks_members);
                for name in names.iter().flat_map(|(names, _)| *names).filter_map(Value::as_str) {
                    self.name_tool(name, test.is_table, test.line);
                }
                Conditions::unknown()
            }
            (_, Shape::Reply { .. })
            | (
                Shape::Known(..) | Shape::Member(..),
                Shape::Word(_) | Shape::LoweredTool | Shape::Cased { .. },
            ) => self.test(mirrored, right, left),
            (Shape::Cased { is_upper }, _) => {
                self.check_kinds(test, "this", left, right);
                self.check_case(test, *is_upper, right);
                Conditions::unknown()
            }
            (Shape::Word(words), _) => {
                self.check_field(test, "this", left, Field::OneOf(words), right);
                Conditions::unknown()
            }
            (Shape::LoweredTool, _) if !test.operator.is_ordering() && !test.is_table => {
                let names = right.constants().filter(|_| !self.frame.picks_members);
                for name in names.map_or(&[][..], |(names, _)| names) {
                    self.note_name_test("equal", &[left.clone(), Shape::constant(name)], test.line);
                }
                Conditions::unknown()
            }
            _ if left.constants().is_some() && right.constants().is_some() => {
                self.frame.picks_members = true;
                Conditions::unknown()
            }
            _ => {
                self.check_kinds(test, "this", left, right);
                Conditions::unknown()
            }
        }
    }

    fn test_cases(&mut self, test: Test, cases: &[Case], other: &Shape) -> Conditions {
        let wanted = other.constants().map_or(&[][..], |(values, _)| values);
        let operator = if test.operator.is_ordering() { test.operator } else { Operator::Equal };
        let mut fixed = cases.iter().filter_map(|case| case.shape.value());
        let is_met = fixed.any(|value| wanted.iter().any(|wanted| operator.holds(value, wanted)));
        if let (Shape::Known(Value::String(wanted), Origin::Inline), false) =
            (other, is_met || test.is_membership)
        {
            let word = |case: &Case| match &case.shape {
                Shape::Known(Value::String(word), Origin::Inline | Origin::Rule) => {
                    Some(word.clone())
                }
                _ => None,
            };
            let words: Option<Vec<_>> = cases.iter().map(word).collect();
            if let Some(words) = words.filter(|words| words.len() > 1 && !operator.is_ordering()) {
                let advice = suggestion(wanted, words.iter().map(|word| &**word));
                self.evident_problem(
                    test.line,
                    format!("this value is never {wanted:?}; {advice}"),
                );
            }
        }
        let test = Test { finds_default: test.finds_default || is_met, ..test };
        let outcomes = cases.iter().map(|case| {
            let follow = |this: &mut Self| {
                let holds = this.test(test, &case.shape, other);
                this.require(&holds, test.line);
            };
            self.supposing(&case.when, follow).1.inexact()
        });
        Conditions::any(outcomes.collect::<Vec<_>>())
    }

    fn test_input(&mut self, test: Test, path: &Path, other: &Shape) -> Conditions {
        self.demand_to_match(test, path, other);
        let Some((values, origin)) = other.constants() else { return Conditions::unknown() };
        let is_single = other.value().is_some();
        if path.is(&["tool"]) && !test.operator.is_ordering() {
            if is_single || !self.frame.picks_members {
                for name in values.iter().filter_map(Value::as_str) {
                    self.name_tool(name, test.is_table, test.line);
                }
            }
            self.frame.lists_tools |=
                test.is_membership && origin == Origin::Inline && values.len() > 1;
        }
        let is_soft = origin == Origin::Data && !test.operator.is_ordering();
        match values {
            [value] if is_single => {
                Conditions::field(path, Domain::compared(test.operator, value).soft_if(is_soft))
            }
            _ if test.operator != Operator::Equal || !(1..=MEMBERS_MAX).contains(&values.len()) => {
                Conditions::unknown()
            }
            _ => {
                let among =
                    Conditions::field(path, Domain::among(values.iter().cloned()).soft_if(is_soft));
                if test.is_membership { among } else { among.inexact() }
            }
        }
    }

    fn demand_to_match(&mut self, test: Test, path: &Path, other: &Shape) {
        self.frame.tested.note_alone(path);
        if test.finds_default && !test.operator.is_ordering() {
            return;
        }
        match Field::at(path) {
            Ok(Field::Open) => self.read(path, demand(test, other), test.line),
            Ok(field) => self.check_field(
                test,
                &format!("`{path}`"),
                &Shape::Input(path.clone()),
                field,
                other,
            ),
            Err(_) => {}
        }
    }

    /// Holds a comparison against what a field that Lockgate fills can be.
    fn check_field(&mut self, test: Test, subject: &str, own: &Shape, field: Field, other: &Shape) {
        self.check_kinds(test, subject, own, other);
        let values = other.constants().filter(|_| !test.operator.is_ordering() && !test.is_table);
        for value in values.map_or(&[][..], |(values, _)| values) {
            let advice = match (field, value) {
                (Field::OneOf(words), Value::String(word)) if !words.contains(&&**word) => {
                    suggestion(word, words.iter().copied())
                }
                (Field::Flag, Value::Bool(false)) => "it is true or absent, so use `not`".into(),
                (Field::Nullable(_), _) => continue,
                (_, Value::Null) if test.operator == Operator::Equal && other.value().is_some() => {
                    "to test that a field is absent, use `not`".into()
                }
                _ => continue,
            };
            let message = format!("{subject} is never {}; {advice}", brief(value));
            if *value == Value::Null {
                self.evident_problem(test.line, message)
            } else {
                self.problem(test.line, message)
            }
        }
    }

    fn check_case(&mut self, test: Test, is_upper: bool, other: &Shape) {
        let constants = other.constants().filter(|_| !test.operator.is_ordering());
        let Some((values, origin)) = constants else { return };
        let mended = |value: &Value| {
            let text = value.as_str()?;
            let cased =
                if is_upper { text.to_ascii_uppercase() } else { text.to_ascii_lowercase() };
            (cased != text).then(|| Value::from(cased))
        };
        // A list that is kept elsewhere may serve other uses too, and a table may have a fallback.
        let is_own = origin == Origin::Inline && !test.is_table;
        if !is_own && !values.iter().all(|value| mended(value).is_some()) {
            return;
        }
        let mut wrong = values.iter().filter_map(|value| Some((value, mended(value)?)));
        if let Some((value, mended)) = wrong.find(|(_, mended)| !values.contains(mended)) {
            let function = if is_upper { "upper" } else { "lower" };
            let (value, mended) = (brief(value), brief(&mended));
            self.evident_problem(
                test.line,
                format!("`{function}` never gives {value}; write {mended}"),
            );
        }
    }

    fn check_kinds(&mut self, test: Test, subject: &str, left: &Shape, right: &Shape) {
        let kinds = [left.kind(), right.kind()].map(|kind| kind.filter(|kind| *kind != Type::Null));
        if let [Some(left), Some(right)] = kinds
            && left != right
        {
            let advice = match (left, right) {
                (Type::String, Type::Number) | (Type::Number, Type::String) => {
                    "; `to_number` converts a string"
                }
                (Type::Array, Type::Number) | (Type::Number, Type::Array)
                    if test.operator.is_ordering() =>
                {
                    "; compare one item, such as `[0]`, or the `count`"
                }
                (Type::Array, _) => "; to look for an item, use `in`",
                _ => "",
            };
            let (left, right) = (a_type(left), a_type(right));
            let message = format!(
                "{subject} is {left} and is compared with {right}, so the answer is always the same{advice}"
            );
            self.evident_problem(test.line, message);
        }
    }
}

/// What an argument must be able to be, for a comparison with `other` to have a point.
fn demand(test: Test, other: &Shape) -> Demand {
    // A policy may guard against these whatever the schema says.
    let is_blank = |value: &&Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        Value::Number(_) => !test.operator.is_ordering() && value.as_i64() == Some(0),
        _ => test.operator == Operator::NotEqual && **value == Value::Bool(false),
    };
    let (values, origin) = other.constants().unwrap_or((&[], Origin::Data));
    let mut demand = Demand { types: other.kind().into_iter().collect(), ..Demand::default() };
    if !values.is_empty() && values.iter().all(|value| is_blank(&value)) {
        return Demand::default();
    }
    if let Some(number) =
        other.as_str().filter(|text| text.parse::<f64>().is_ok_and(f64::is_finite))
    {
        demand.hint = Some(format!("to compare with a number, write {number} without quotes"));
    }
    let collection = |value: &Value| match value {
        Value::Array(_) | Value::Set(_) => Some(Type::Array),
        Value::Object(_) => Some(Type::Object),
        _ => None,
    };
    let collections: Option<BTreeSet<_>> = values.iter().map(collection).collect();
    let is_among_whole = matches!(other, Shape::Member(..)) && test.is_membership && !test.is_part;
    if let Some(types) = collections.filter(|types| is_among_whole && !types.is_empty()) {
        demand.types = types.into_iter().collect();
        demand.hint =
            Some("`in` looks at a collection's own values, so name the list within it".into());
    }
    // One key alone may be a table's fallback, or one rule of a package.
    let is_listed = is_among_whole
        && (1 + usize::from(test.is_table)..=EQUALS_MAX).contains(&values.len())
        && demand.types == [Type::String];
    let is_single = other.value().is_some() && !test.is_membership;
    let is_written = is_single || is_listed || (origin == Origin::Inline && !test.is_table);
    match other.value() {
        Some(limit @ Value::Number(_)) if test.operator.is_ordering() && !test.finds_default => {
            let is_sign_check = matches!(test.operator, Operator::Less | Operator::AtMost)
                && !test.operator.holds(&1.into(), limit);
            demand.bound = (!is_sign_check).then(|| (test.operator, limit.clone()));
        }
        _ if is_written && !test.operator.is_ordering() && !demand.types.is_empty() => {
            demand.equals = values.iter().filter(|value| !is_blank(value)).cloned().collect();
        }
        _ => {}
    }
    demand
}
