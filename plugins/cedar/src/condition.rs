//! A policy's `&&`, `||`, `!` and `if`, around the tests that Cedar evaluates.
//!
//! Cedar has no value that fails when it is read. Taking the tests one at a time lets an argument
//! that Cedar cannot hold fail just the policies that get as far as reading it.

use cedar_policy_core::{
    ast::{BinaryOp, Expr, ExprKind, Literal, SlotEnv, UnaryOp, Value, ValueKind},
    evaluator::Evaluator,
    parser::Loc,
};

use crate::{
    access::Access,
    comparison::decimal_rewrite,
    request::Gaps,
    source::{explain, one_line},
    values::is_decimal,
};

pub enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    If(Box<[Condition; 3]>),
    Test(Test),
}

pub struct Test {
    pub expr: Expr,
    pub accesses: Vec<Access>,
}

pub struct Failure<'a> {
    pub loc: Option<&'a Loc>,
    pub why: String,
}

impl Condition {
    pub fn new(expr: &Expr) -> Self {
        match expr.expr_kind() {
            ExprKind::And { .. } => Self::All(chain(expr)),
            ExprKind::Or { .. } => Self::Any(chain(expr)),
            ExprKind::UnaryApp { op: UnaryOp::Not, arg } => Self::Not(Self::new(arg).into()),
            ExprKind::If { test_expr, then_expr, else_expr } => {
                Self::If([test_expr, then_expr, else_expr].map(|expr| Self::new(expr)).into())
            }
            _ => Self::Test(Test { expr: expr.clone(), accesses: Access::all_in(expr) }),
        }
    }

    pub fn holds(&self, cedar: &Evaluator<'_>, gaps: &Gaps) -> Result<bool, Failure<'_>> {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                let decisive = matches!(self, Self::Any(_));
                for part in parts {
                    if part.holds(cedar, gaps)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Self::Not(part) => Ok(!part.holds(cedar, gaps)?),
            Self::If(parts) => {
                let [test, then, otherwise] = &**parts;
                if test.holds(cedar, gaps)? { then } else { otherwise }.holds(cedar, gaps)
            }
            Self::Test(test) => {
                test.holds(cedar, gaps).map_err(|why| Failure { loc: test.expr.source_loc(), why })
            }
        }
    }

    /// As an expression, with the answers that `known` has in place of their tests.
    pub fn simplified(&self, known: &dyn Fn(&Test) -> Option<bool>) -> Expr {
        let plain = |part: &Self| part.simplified(known);
        let negated = |part: &Self| match part {
            Self::Not(inner) => plain(inner),
            _ => Expr::not(plain(part)),
        };
        match self {
            Self::All(parts) => balanced(parts, true, &plain),
            // The validator sees that a `has` guards what follows an `&&`, but not `!(… has …) ||`.
            Self::Any(parts) if parts.iter().any(|part| matches!(part, Self::Not(_))) => {
                Expr::not(balanced(parts, true, &negated))
            }
            Self::Any(parts) => balanced(parts, false, &plain),
            Self::Not(part) => negated(part),
            Self::If(parts) => match &**parts {
                [Self::Not(test), otherwise, then] => {
                    Expr::ite(plain(test), plain(then), plain(otherwise))
                }
                [test, then, otherwise] => Expr::ite(plain(test), plain(then), plain(otherwise)),
            },
            Self::Test(test) => known(test).map_or_else(|| test.expr.clone(), Expr::val),
        }
    }

    /// The tests that must each have one answer for the whole to hold, with that answer.
    pub fn requirements(&self) -> Vec<(&Expr, bool)> {
        self.requirements_to_be(true)
    }

    fn requirements_to_be(&self, wanted: bool) -> Vec<(&Expr, bool)> {
        match (self, wanted) {
            (Self::All(parts), true) | (Self::Any(parts), false) => {
                parts.iter().flat_map(|part| part.requirements_to_be(wanted)).collect()
            }
            (Self::Not(part), _) => part.requirements_to_be(!wanted),
            (Self::Test(test), _) => vec![(&test.expr, wanted)],
            _ => Vec::new(),
        }
    }
}

/// The operands of a run of one operator. It takes no recursion, since such a run may be long.
fn chain(whole: &Expr) -> Vec<Condition> {
    let is_and = matches!(whole.expr_kind(), ExprKind::And { .. });
    let (mut parts, mut pending) = (Vec::new(), vec![whole]);
    while let Some(expr) = pending.pop() {
        match (expr.expr_kind(), is_and) {
            (ExprKind::And { left, right }, true) | (ExprKind::Or { left, right }, false) => {
                pending.extend([&**right, &**left]);
            }
            (ExprKind::Lit(Literal::Bool(true)), true) => {}
            _ => parts.push(Condition::new(expr)),
        }
    }
    parts
}

/// The validator recurses, and a long run that leant to one side would overflow its stack.
fn balanced(parts: &[Condition], is_and: bool, each: &dyn Fn(&Condition) -> Expr) -> Expr {
    match parts {
        [] => Expr::val(is_and),
        [only] => each(only),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            let join = if is_and { Expr::and } else { Expr::or };
            join(balanced(left, is_and, each), balanced(right, is_and, each))
        }
    }
}

impl Test {
    fn holds(&self, cedar: &Evaluator<'_>, gaps: &Gaps) -> Result<bool, String> {
        if let Some(why) = gaps.unreadable_in(&self.accesses) {
            return Err(why.into());
        }
        let answer = cedar.interpret(&self.expr, &SlotEnv::new());
        let value = |expr: &Expr| match expr.expr_kind() {
            ExprKind::Lit(Literal::String(_) | Literal::EntityUID(_)) | ExprKind::Var(_) => None,
            _ => cedar.interpret(expr, &SlotEnv::new()).ok(),
        };
        let found = answer.as_ref().map(Value::value_kind);
        if let Ok(ValueKind::Lit(Literal::Bool(true))) = found {
            return Ok(true);
        }
        // To Cedar, `20 == decimal("20.0")` is simply false, which would slip past a `forbid`.
        if let ExprKind::BinaryApp { op, arg1, arg2 } = self.expr.expr_kind()
            && *op != BinaryOp::In
            && !self.accesses.is_empty()
            && let Some(right) = value(arg2)
            && let Some(left) = value(arg1)
            && mixes_numbers(&left, &right)
        {
            return Err(decimal_rewrite(&self.expr, holds_decimal(&left)));
        }
        match found {
            Ok(ValueKind::Lit(Literal::Bool(answer))) => Ok(*answer),
            Ok(_) => {
                Err(format!("expected `{}` to be true or false", one_line(&self.expr.to_string())))
            }
            Err(error) => {
                Err(gaps.absent_in(&self.accesses).map_or_else(|| explain(error), Into::into))
            }
        }
    }
}

fn holds_decimal(value: &Value) -> bool {
    match value.value_kind() {
        ValueKind::Set(items) => items.iter().any(is_decimal),
        _ => is_decimal(value),
    }
}

fn mixes_numbers(left: &Value, right: &Value) -> bool {
    let is_long = |value: &Value| matches!(value.value_kind(), ValueKind::Lit(Literal::Long(_)));
    let holds_long = |value: &Value| match value.value_kind() {
        ValueKind::Set(items) => items.iter().any(is_long),
        _ => is_long(value),
    };
    let only_longs = |value| holds_long(value) && !holds_decimal(value);
    let only_decimals = |value| holds_decimal(value) && !holds_long(value);
    (only_longs(left) && only_decimals(right)) || (only_decimals(left) && only_longs(right))
}
