//! `not`, as OPA has it.
//!
//! OPA evaluates an expression's operands in expressions of their own, and negates only what is
//! left. So where `input.a` is undefined, `not input.a == 1` holds, but `not input.a > 1` and
//! `not f(input.a)` do not. After `import future.keywords.not`, all three hold.

use super::{
    clause::{Clause, Depth, Goal, Term},
    resolve::Resolver,
};
use crate::{
    Value,
    ast::LiteralKind,
    ir::{Callee, Gather, Op},
};

impl Resolver<'_, '_> {
    pub fn negate(&mut self, mut clause: Clause, written: &LiteralKind) -> Vec<Clause> {
        let mut before = Vec::new();
        if !self.module.has_future_not {
            match (written, &mut clause.terms[..]) {
                (_, [Term::Apply(Op::Call(Callee::Builtin(builtin)), sides, _)])
                    if builtin.name == "equal" =>
                {
                    sides.iter_mut().for_each(|side| self.lift_from_side(side, &mut before));
                }
                (LiteralKind::Term(_), [term, output @ ..]) => {
                    self.lift_operands(term, &mut before);
                    output.iter_mut().for_each(|output| self.lift(output, &mut before));
                }
                (_, sides) => {
                    sides.iter_mut().for_each(|side| self.lift_from_side(side, &mut before))
                }
            }
        }
        let (site, mut needs) = (clause.site, Vec::new());
        clause.variables(Depth::Direct, &mut needs);
        let absence = Term::closure(site, Gather::Absence, vec![clause], Vec::new());
        before.push(Clause { needs, ..Clause::new(site, Goal::Test, vec![absence]) });
        before
    }

    /// A reference that is one side of an equality stays under the `not`.
    fn lift_from_side(&mut self, side: &mut Term, before: &mut Vec<Clause>) {
        match side {
            Term::Apply(Op::Call(_), ..) => self.lift(side, before),
            _ => self.lift_operands(side, before),
        }
    }

    fn lift_operands(&mut self, term: &mut Term, before: &mut Vec<Clause>) {
        match term {
            Term::Apply(Op::Print | Op::Template, ..) => {}
            Term::Apply(_, operands, _) => {
                operands.iter_mut().for_each(|term| self.lift(term, before))
            }
            _ => {}
        }
    }

    fn lift(&mut self, term: &mut Term, before: &mut Vec<Clause>) {
        let Term::Apply(op, _, site) = *term else { return };
        let mut needs = Vec::new();
        // A call's arguments may iterate, but `not f(input.a[_])` is unsafe.
        if !matches!(op, Op::Call(_) | Op::Walk) {
            self.lift_operands(term, before);
            term.variables(Depth::Direct, &mut needs);
        }
        let lifted = std::mem::replace(term, Term::Constant(Value::Null));
        *term = Term::Var(self.fresh(None));
        before.push(Clause { needs, ..Clause::new(site, Goal::Unify, vec![lifted, term.clone()]) });
    }
}
