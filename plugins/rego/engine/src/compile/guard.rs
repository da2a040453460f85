//! Finds the comparisons of the input with constants that a body needs in order to hold.

use crate::{
    Value,
    ir::{Callee, Expr, Guard, Op, Pattern, Step},
};

pub fn find(steps: &[Step]) -> Vec<Guard> {
    steps.iter().filter_map(guard).collect()
}

fn guard(step: &Step) -> Option<Guard> {
    match step {
        Step::Match(Pattern::Equal(one), other) => equality(one, other),
        Step::Test(Expr::Apply(Op::Call(Callee::Builtin(builtin)), operands, _)) => {
            match (builtin.name, &operands[..]) {
                ("equal", [one, other]) => equality(one, other),
                ("internal.member_2", [item, Expr::Constant(set @ Value::Set(_))]) => {
                    Some(Guard { path: input_path(item)?, allowed: set.clone() })
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn equality(one: &Expr, other: &Expr) -> Option<Guard> {
    let (reference, value) = match (one, other) {
        (reference, Expr::Constant(value)) | (Expr::Constant(value), reference) => {
            (reference, value)
        }
        _ => return None,
    };
    Some(Guard { path: input_path(reference)?, allowed: Value::set([value]) })
}

fn input_path(expr: &Expr) -> Option<Vec<Value>> {
    let Expr::Apply(Op::Input, keys, _) = expr else { return None };
    keys.iter().map(|key| key.as_constant().cloned()).collect()
}
