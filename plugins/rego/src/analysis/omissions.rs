//! Finds the arguments whose absence would silently switch a denial, an ask or an addition off.
//!
//! A body that tests an argument is about that argument, and rightly does not hold without it. One
//! that only quotes it, or adds it to another, is not. A test of any part of an argument counts for
//! all of it, since the schema may make only the whole optional.

use std::collections::BTreeSet;

use rego_engine::ast::{Literal, LiteralKind, Term, TermKind};

use super::{
    Analyzer,
    path::Path,
    reads::{Demand, Need, Read},
    shape::Shape,
};

/// The rules that let a call through by not holding.
pub const RESTRICTIONS: [&str; 4] = ["deny", "ask", "require_approval", "additions"];

/// The arguments that a body, or a rule that it uses, tests.
#[derive(Clone, Default)]
pub struct Tested {
    /// By themselves: for presence, for a type, or in a comparison.
    alone: BTreeSet<Path>,
    /// In any way.
    at_all: BTreeSet<Path>,
    /// The head goes through a function that may test whatever it is given.
    pub is_head_filtered: bool,
}

impl Tested {
    pub fn note_alone(&mut self, path: &Path) {
        self.alone.insert(argument_of(path));
    }

    pub fn extend(&mut self, other: &Self) {
        self.alone.extend(other.alone.iter().cloned());
        self.at_all.extend(other.at_all.iter().cloned());
        self.is_head_filtered |= other.is_head_filtered;
    }
}

impl Analyzer<'_> {
    /// As [`body`](Self::body), noting what is read by the lines that do more than build `head`.
    pub(super) fn body_for(&mut self, body: &[Literal], head: &[&Term]) {
        for (literal, is_test) in body.iter().zip(tests_among(body, head)) {
            let earlier = std::mem::take(&mut self.frame.reads);
            let was_filtered = self.frame.tested.is_head_filtered;
            self.body(std::slice::from_ref(literal));
            let own = std::mem::replace(&mut self.frame.reads, earlier);
            if is_test {
                let named = own.iter().map(|read| &read.of.path).filter(|path| path.0.len() > 1);
                self.frame.tested.at_all.extend(named.map(argument_of));
                self.frame.tested.is_head_filtered = was_filtered;
            }
            self.frame.reads.extend(own);
        }
    }

    /// The operands of a sum or a product, and notes those that stand beside another argument.
    pub(super) fn operands(&mut self, terms: &[Term], line: u32) -> Vec<Shape> {
        let (mut shapes, mut leaves) = (Vec::new(), Vec::new());
        for term in terms {
            self.frame.operands.clear();
            let shape = self.value(term);
            match &term.kind {
                TermKind::Call { name, .. } if is_arithmetic(name) => {
                    leaves.append(&mut self.frame.operands);
                }
                _ => leaves.push(shape.clone()),
            }
            shapes.push(shape);
        }
        let arguments: BTreeSet<_> = leaves.iter().flat_map(arguments_in).collect();
        for leaf in leaves.iter().filter(|_| arguments.len() > 1) {
            if let Shape::Input(path) = leaf {
                self.read(path, Demand { need: Need::Operand, ..Demand::default() }, line);
            }
        }
        self.frame.operands = leaves;
        shapes
    }

    /// At the end of a branch of one of [`RESTRICTIONS`].
    pub(super) fn note_omissions(&mut self, has_details: bool) {
        let Tested { alone, at_all, is_head_filtered } = &self.frame.tested;
        let is_needed = |read: &&Read| {
            let (path, argument) = (&read.of.path, argument_of(&read.of.path));
            let is_quoted = has_details && !is_head_filtered && !at_all.contains(&argument);
            read.is_required
                && is_argument(path)
                && (is_quoted || read.of.demand.need == Need::Operand)
                && !alone.iter().any(|tested| path.0.starts_with(&tested.0))
        };
        let needed: Vec<_> = self.frame.reads.iter().filter(is_needed).cloned().collect();
        let mut seen = BTreeSet::new();
        for read in &needed {
            let path = &read.of.path;
            let mut others = needed.iter().map(|other| &other.of.path);
            let is_parent = others.any(|other| other != path && other.0.starts_with(&path.0));
            let keys: Option<Vec<_>> = (1..path.0.len()).map(|step| path.key(step)).collect();
            let Some(keys) = keys.filter(|_| !is_parent && seen.insert(path)) else { continue };
            let is_number = |other: &Read| other.of.path == *path && other.of.demand.is_number();
            let default = if self.frame.reads.iter().any(is_number) { "0" } else { "\"\"" };
            let key = if let [key] = keys[..] { format!("{key:?}") } else { format!("{keys:?}") };
            let hint = Some(format!("write `object.get(input.arguments, {key}, {default})`"));
            let mut read = read.clone();
            read.of.demand = Demand { need: Need::Required, hint, ..Demand::default() };
            self.frame.reads.insert(read);
        }
    }
}

pub fn is_arithmetic(name: &str) -> bool {
    matches!(name, "plus" | "minus" | "mul" | "div" | "rem")
}

fn is_argument(path: &Path) -> bool {
    path.starts_with(&["arguments"]) && path.key(1).is_some()
}

fn argument_of(path: &Path) -> Path {
    Path(path.0.iter().take(2).cloned().collect())
}

fn arguments_in(shape: &Shape) -> Vec<Path> {
    match shape {
        Shape::Input(path) if is_argument(path) => vec![argument_of(path)],
        Shape::Cases(cases) => cases.iter().flat_map(|case| arguments_in(&case.shape)).collect(),
        _ => Vec::new(),
    }
}

/// For each line, whether it does more than bind a variable that only `head` uses.
fn tests_among(body: &[Literal], head: &[&Term]) -> Vec<bool> {
    let (mut quoted, mut tested) = (BTreeSet::new(), BTreeSet::new());
    head.iter().for_each(|term| variables(term, &mut quoted));
    let mut tests = vec![true; body.len()];
    for (position, literal) in body.iter().enumerate().rev() {
        let own = match &literal.kind {
            LiteralKind::Assign(Term { kind: TermKind::Var(name), .. }, _)
            | LiteralKind::Unify(Term { kind: TermKind::Var(name), .. }, _) => Some(name.as_str()),
            _ => None,
        };
        // Rego reorders a body, so an earlier line may test what `=` binds.
        if matches!(literal.kind, LiteralKind::Unify(..)) {
            let mut earlier = BTreeSet::new();
            body[..position].iter().for_each(|line| variables_of_line(line, &mut earlier));
            tested.extend(own.filter(|name| earlier.contains(name)));
        }
        let builds_head = !literal.is_negated
            && own.is_some_and(|name| quoted.contains(name) && !tested.contains(name));
        tests[position] = !builds_head;
        variables_of_line(literal, if builds_head { &mut quoted } else { &mut tested });
    }
    tests
}

fn variables_of_line<'t>(literal: &'t Literal, found: &mut BTreeSet<&'t str>) {
    let (terms, body): (Vec<_>, &[Literal]) = match &literal.kind {
        LiteralKind::Term(term) => (vec![term], &[]),
        LiteralKind::Assign(left, right) | LiteralKind::Unify(left, right) => {
            (vec![left, right], &[])
        }
        LiteralKind::Some(_) => (Vec::new(), &[]),
        LiteralKind::SomeIn { key, value, collection } => {
            (key.iter().chain([value, collection]).collect(), &[])
        }
        LiteralKind::Every { collection, body, .. } => (vec![collection], body),
        LiteralKind::Not(body) => (Vec::new(), body),
    };
    let mocks = literal.with.iter().map(|with| &with.value);
    terms.into_iter().chain(mocks).for_each(|term| variables(term, found));
    body.iter().for_each(|literal| variables_of_line(literal, found));
}

fn variables<'t>(term: &'t Term, found: &mut BTreeSet<&'t str>) {
    let (terms, body): (Vec<&Term>, &[Literal]) = match &term.kind {
        TermKind::Constant(_) => return,
        TermKind::Var(name) => return found.extend([name.as_str()]),
        TermKind::Ref(head, keys) => (keys.iter().chain([&**head]).collect(), &[]),
        TermKind::Array(items)
        | TermKind::Set(items)
        | TermKind::Template(items)
        | TermKind::Call { arguments: items, .. } => (items.iter().collect(), &[]),
        TermKind::Object(entries) => {
            (entries.iter().flat_map(|(key, item)| [key, item]).collect(), &[])
        }
        TermKind::ArrayComprehension(item, body) | TermKind::SetComprehension(item, body) => {
            (vec![item], body)
        }
        TermKind::ObjectComprehension(entry, body) => (vec![&entry.0, &entry.1], body),
    };
    terms.into_iter().for_each(|term| variables(term, found));
    body.iter().for_each(|literal| variables_of_line(literal, found));
}
