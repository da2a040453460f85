//! Bodies whose names are resolved, but whose order is still to be found.

use std::rc::Rc;

use crate::{
    Value,
    ir::{Gather, Op, Site, Slot, Target},
};

pub struct Branch<'m> {
    pub site: Site,
    /// By slot. The compiler's own variables have none.
    pub names: Vec<Option<&'m str>>,
    pub arity: usize,
    pub body: Vec<Clause>,
    /// The head's variable keys as they are written.
    pub keys: Vec<Term>,
    /// Those keys and the value, each a constant or a variable.
    pub head: Vec<Term>,
}

pub struct Clause {
    pub site: Site,
    /// Whether it stands for an expression that the author wrote in a body.
    pub is_written: bool,
    /// Variables that this clause may not bind itself.
    pub needs: Vec<Slot>,
    pub goal: Goal,
    pub terms: Vec<Term>,
}

pub enum Goal {
    /// Of one term.
    Test,
    /// Of two terms, the likelier source of the value first.
    Unify,
    /// Of a collection, a key and a value.
    Member,
    /// Of a value for each target.
    With(Vec<Target>, Vec<Clause>),
}

/// Unlike an `Expr`, it may hold unbound variables, and so have many values.
#[derive(Clone)]
pub enum Term {
    Constant(Value),
    Var(Slot),
    Apply(Op, Vec<Term>, Site),
    Closure(Rc<Closure>),
}

pub struct Closure {
    pub site: Site,
    pub gather: Gather,
    pub body: Vec<Clause>,
    pub head: Vec<Term>,
    /// All that it mentions, however deep.
    pub variables: Vec<Slot>,
}

/// Whether to look for variables within closures.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Direct,
    Nested,
}

impl Clause {
    pub fn new(site: Site, goal: Goal, terms: Vec<Term>) -> Self {
        Self { site, is_written: false, needs: Vec::new(), goal, terms }
    }

    pub fn variables(&self, depth: Depth, found: &mut Vec<Slot>) {
        found.extend(&self.needs);
        self.terms.iter().for_each(|term| term.variables(depth, found));
        if let Goal::With(_, body) = &self.goal {
            body.iter().for_each(|clause| clause.variables(depth, found));
        }
    }
}

impl Term {
    pub fn closure(site: Site, gather: Gather, body: Vec<Clause>, head: Vec<Term>) -> Self {
        let mut variables = Vec::new();
        body.iter().for_each(|clause| clause.variables(Depth::Nested, &mut variables));
        head.iter().for_each(|term| term.variables(Depth::Nested, &mut variables));
        Self::Closure(Rc::new(Closure { site, gather, body, head, variables }))
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    pub fn variables(&self, depth: Depth, found: &mut Vec<Slot>) {
        match self {
            Self::Var(slot) => found.push(*slot),
            Self::Apply(_, terms, _) => terms.iter().for_each(|term| term.variables(depth, found)),
            Self::Closure(closure) if depth == Depth::Nested => found.extend(&closure.variables),
            Self::Constant(_) | Self::Closure(_) => {}
        }
    }
}
