//! Bodies and their expressions.

use super::parser::{Parsed, Parser};
use crate::{
    Value,
    ast::{Literal, LiteralKind, Term, TermKind, With},
};

impl Parser<'_> {
    /// `{ body }`.
    pub fn block(&mut self) -> Parsed<Vec<Literal>> {
        self.expect("{")?;
        if self.is_at("}") {
            return Err(self.error(self.token.line, "a body may not be empty: write `true` in it"));
        }
        self.body("}")
    }

    /// A block, and not the set that starts `{1} == x`.
    pub fn whole_block(&mut self) -> Parsed<Vec<Literal>> {
        let body = self.block()?;
        let goes_on = self.operator().is_some()
            || ["=", ":=", "in"].iter().any(|symbol| self.is_at(symbol))
            || (self.token.is_adjacent && (self.is_at("[") || self.is_at(".")));
        if goes_on { Err(self.expected("the end of the rule")) } else { Ok(body) }
    }

    /// The expressions up to `close`, which is consumed.
    pub fn body(&mut self, close: &str) -> Parsed<Vec<Literal>> {
        self.deepen()?;
        let mut body = Vec::new();
        loop {
            body.push(self.literal()?);
            let is_separated = self.accept(";") || self.token.starts_line;
            if self.accept(close) {
                self.nesting -= 1;
                return Ok(body);
            }
            if !is_separated {
                return Err(self.expected(&format!("a new line, `;` or `{close}`")));
            }
        }
    }

    pub fn literal(&mut self) -> Parsed<Literal> {
        let line = self.token.line;
        let mut is_negated = self.accept("not");
        let kind = if is_negated && self.has_future_not && self.is_at("{") {
            let body = self.attempt(Self::whole_block);
            is_negated = body.is_err();
            body.map(LiteralKind::Not).or_else(|error| self.statement().map_err(|_| error))?
        } else if !is_negated && self.accept("some") {
            self.some()?
        } else if !is_negated && self.accept("every") {
            self.every()?
        } else {
            self.statement()?
        };
        if is_negated && matches!(kind, LiteralKind::Assign(..)) {
            return Err(self.error(line, "`:=` cannot follow `not`"));
        }
        let mut with = Vec::new();
        while self.accept("with") {
            let target = self.operand()?;
            self.expect("as")?;
            with.push(With { target, value: self.expression()? });
        }
        Ok(Literal { line, is_negated, kind, with })
    }

    fn statement(&mut self) -> Parsed<LiteralKind> {
        let left = self.expression()?;
        Ok(if self.accept(":=") {
            LiteralKind::Assign(left, self.expression()?)
        } else if self.accept("=") {
            LiteralKind::Unify(left, self.expression()?)
        } else {
            LiteralKind::Term(left)
        })
    }

    fn some(&mut self) -> Parsed<LiteralKind> {
        let line = self.token.line;
        let mut terms = vec![self.operand()?];
        while self.accept(",") {
            terms.push(self.operand()?);
        }
        if self.accept("in") {
            let (Some(value), key, None) = (terms.pop(), terms.pop(), terms.pop()) else {
                return Err(self.error(line, "expected at most a key and a value before `in`"));
            };
            return Ok(LiteralKind::SomeIn { key, value, collection: self.relation()? });
        }
        let name = |term: Term| match term.kind {
            TermKind::Var(name) => Ok(name),
            _ => Err(self.error(line, "expected names or `… in …` after `some`")),
        };
        terms.into_iter().map(name).collect::<Parsed<_>>().map(LiteralKind::Some)
    }

    fn every(&mut self) -> Parsed<LiteralKind> {
        let first = self.name("a variable")?;
        let (key, value) =
            if self.accept(",") { (Some(first), self.name("a variable")?) } else { (None, first) };
        self.expect("in")?;
        Ok(LiteralKind::Every { key, value, collection: self.relation()?, body: self.block()? })
    }
}

impl Literal {
    /// `if {}` and `if { a, b }` would always hold, which is never what was meant.
    pub(super) fn is_bare_collection(&self) -> bool {
        let LiteralKind::Term(term) = &self.kind else { return false };
        matches!(
            term.kind,
            TermKind::Set(_)
                | TermKind::Object(_)
                | TermKind::Constant(Value::Set(_) | Value::Object(_))
        )
    }
}
