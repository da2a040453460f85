//! Reduces each kind of expression in a body to clauses.

use super::{
    clause::{Clause, Goal, Term},
    outline::Root,
    resolve::Resolver,
};
use crate::{
    Value,
    ast::{self, Literal, LiteralKind, TermKind},
    ir::{Gather, Op, Site, Target},
};

impl<'m> Resolver<'m, '_> {
    pub fn body(&mut self, literals: &'m [Literal]) -> Vec<Clause> {
        let mut body = Vec::new();
        for literal in literals {
            let site = self.site(literal.line);
            // These come first because they cannot see what the expression declares.
            let changes = literal.with.iter().filter_map(|with| self.change(with, site));
            let (targets, values): (Vec<_>, Vec<_>) = changes.unzip();
            let mut clauses = self.clauses(literal, site);
            if !targets.is_empty() {
                clauses = vec![Clause::new(site, Goal::With(targets, clauses), values)];
            }
            if !clauses.is_empty() {
                self.findings.coverable.push(site);
            }
            body.extend(clauses.into_iter().map(|clause| Clause { is_written: true, ..clause }));
        }
        body
    }

    fn clauses(&mut self, literal: &'m Literal, site: Site) -> Vec<Clause> {
        let (goal, terms) = match &literal.kind {
            LiteralKind::Term(term) => self.statement(term, site),
            LiteralKind::Unify(left, right) => {
                (Goal::Unify, vec![self.term(right), self.term(left)])
            }
            LiteralKind::Assign(left, right) => {
                if !matches!(left.kind, TermKind::Var(_) | TermKind::Array(_) | TermKind::Object(_))
                {
                    let message = "expected a variable, or an array or object of them, before `:=`";
                    self.refuse(site, message.into());
                }
                let value = self.term(right);
                (Goal::Unify, vec![value, self.pattern(left, self.next_slot())])
            }
            LiteralKind::Some(names) => {
                for name in names {
                    self.declare(name, site);
                }
                return Vec::new();
            }
            LiteralKind::SomeIn { key, value, collection } => {
                let (collection, first) = (self.term(collection), self.next_slot());
                let key = match key {
                    Some(key) => self.pattern(key, first),
                    None => self.declare("_", site),
                };
                (Goal::Member, vec![collection, key, self.pattern(value, first)])
            }
            LiteralKind::Every { key, value, collection, body } => {
                return self.every([key.as_deref().unwrap_or("_"), value], collection, body, site);
            }
            LiteralKind::Not(body) => {
                (Goal::Test, vec![self.closure(Gather::Absence, &[], body, site)])
            }
        };
        let clause = Clause::new(site, goal, terms);
        if literal.is_negated { self.negate(clause, &literal.kind) } else { vec![clause] }
    }

    /// There is no entry for which the body has no solution.
    fn every(
        &mut self,
        [key, value]: [&'m str; 2],
        collection: &'m ast::Term,
        body: &'m [Literal],
        site: Site,
    ) -> Vec<Clause> {
        let test = |term| Clause::new(site, Goal::Test, vec![term]);
        let (collection, mut clauses) = (self.term(collection), Vec::new());
        let collection = self.set_aside(collection, site, &mut clauses);
        clauses.push(test(Term::Apply(Op::IsCollection, vec![collection.clone()], site)));
        let counterexample = self.scoped(|this| {
            let entry = vec![collection, this.declare(key, site), this.declare(value, site)];
            let fails = Term::closure(site, Gather::Absence, this.body(body), Vec::new());
            vec![Clause::new(site, Goal::Member, entry), test(fails)]
        });
        clauses.push(test(Term::closure(site, Gather::Absence, counterexample, Vec::new())));
        clauses
    }

    fn change(&mut self, with: &'m ast::With, site: Site) -> Option<(Target, Term)> {
        let name = with.target.as_names().map(|names| names.join("."));
        if let Some(name) = &name
            && let Some(function) = self.function_named(name, site)
        {
            let function = function.ok()?;
            let other = with.value.as_names().map(|names| names.join("."));
            let Some(other) = other.and_then(|other| self.function_named(&other, site)) else {
                return Some((Target::Function(function, None), self.term(&with.value)));
            };
            let other = other.ok()?;
            if self.arity(other) != self.arity(function) {
                let wanted = super::call::arguments(self.arity(function));
                self.refuse(site, format!("what replaces `{name}` must take {wanted} too"));
            }
            self.uses(other, site);
            return Some((Target::Function(function, Some(other)), Term::Constant(Value::Null)));
        }
        let target = self.replaced_document(&with.target);
        if target.is_none() {
            let found = name.map(|name| format!(", but found `{name}`")).unwrap_or_default();
            let wanted = "a function, or a constant path in `input` or `data`";
            self.refuse(site, format!("expected {wanted} after `with`{found}"));
        }
        Some((target?, self.term(&with.value)))
    }

    fn replaced_document(&self, target: &ast::Term) -> Option<Target> {
        let (head, keys) = match &target.kind {
            TermKind::Ref(head, keys) => (&**head, &keys[..]),
            _ => (target, &[][..]),
        };
        let TermKind::Var(name) = &head.kind else { return None };
        let (root, mut path) = self.global(name)?;
        for key in keys {
            path.push(key.as_constant()?.clone());
        }
        Some(if root == Root::Input { Target::Input(path) } else { Target::Data(path) })
    }
}
