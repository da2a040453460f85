//! Follows the expressions of a body, and binds its variables.

use rego_engine::{
    Value,
    ast::{Literal, LiteralKind, Term, TermKind},
};

use super::{
    Analyzer,
    conditions::Conditions,
    domain::{Domain, Operator},
    index::{Definition, RuleName},
    shape::{Origin, Shape},
};

impl Analyzer<'_> {
    pub(super) fn body(&mut self, body: &[Literal]) {
        for literal in body {
            if literal.with.is_empty() { self.literal(literal) } else { self.mocked(literal) }
        }
    }

    /// Declares the variables of a pattern, and binds them to the parts of `shape`.
    pub(super) fn assign(&mut self, pattern: &Term, shape: Shape) {
        self.declare(pattern);
        self.bind(pattern, shape);
    }

    /// Matches a pattern against `shape`: a free variable takes its part, and the rest must be equal.
    pub(super) fn bind(&mut self, pattern: &Term, shape: Shape) {
        let line = pattern.line;
        match &pattern.kind {
            TermKind::Var(name) if self.is_free(name) => {
                self.frame.variables.push((name.clone(), Some(shape)));
            }
            TermKind::Array(items) if self.is_pattern(pattern) => {
                self.lose_track();
                for (position, item) in items.iter().enumerate() {
                    let part = self.lookup(&shape, &Shape::constant(position), line);
                    self.bind(item, part.unwrap_or(Shape::Unknown));
                }
            }
            TermKind::Object(entries) if self.is_pattern(pattern) => {
                self.lose_track();
                for (key, item) in entries {
                    let key = self.value(key);
                    let part = self.lookup(&shape, &key, line);
                    self.bind(item, part.unwrap_or(Shape::Unknown));
                }
            }
            _ => {
                let other = self.value(pattern);
                let equal = self.compare(Operator::Equal, &other, &shape, line);
                self.require(&equal, line);
            }
        }
    }

    /// Whether the term has a variable that matching it would bind.
    pub(super) fn is_pattern(&self, term: &Term) -> bool {
        match &term.kind {
            TermKind::Var(name) => self.is_free(name),
            TermKind::Array(items) => items.iter().any(|item| self.is_pattern(item)),
            TermKind::Object(entries) => entries.iter().any(|(_, item)| self.is_pattern(item)),
            _ => false,
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&Option<Shape>> {
        self.frame.variables.iter().rev().find(|(own, _)| own == name).map(|(_, shape)| shape)
    }

    /// The rule that a dotted name stands for.
    pub(super) fn rule_named(&self, names: &[&str]) -> Option<RuleName> {
        let (first, rest) =
            names.split_first().filter(|(first, _)| self.variable(first).is_none())?;
        let mut name = self.index.resolve(self.frame.module, first)?;
        name.extend(rest.iter().map(|key| String::from(*key)));
        (name.remove(0) == "data" && !self.index.get(&name).is_empty()).then_some(name)
    }

    fn is_free(&self, name: &str) -> bool {
        let is_global = || self.index.resolve(self.frame.module, name).is_some();
        name == "_" || self.variable(name).map_or_else(|| !is_global(), Option::is_none)
    }

    fn declare(&mut self, pattern: &Term) {
        match &pattern.kind {
            TermKind::Var(name) => self.frame.variables.push((name.clone(), None)),
            TermKind::Array(items) => items.iter().for_each(|item| self.declare(item)),
            TermKind::Object(entries) => entries.iter().for_each(|(_, item)| self.declare(item)),
            _ => {}
        }
    }

    /// Follows a literal that has `with`, only to learn which rules it uses.
    fn mocked(&mut self, literal: &Literal) {
        for with in &literal.with {
            self.aside(|this| this.value(&with.value));
        }
        let (variables, when) = (self.frame.variables.len(), self.frame.when.clone());
        let (reads, lists_tools) = (std::mem::take(&mut self.frame.reads), self.frame.lists_tools);
        let was_mocked = std::mem::replace(&mut self.is_mocked, true);
        self.literal(literal);
        self.is_mocked = was_mocked;
        (self.frame.reads, self.frame.when, self.frame.lists_tools) =
            (reads, when.inexact(), lists_tools);
        for (_, shape) in &mut self.frame.variables[variables..] {
            *shape = Some(Shape::Unknown);
        }
    }

    fn literal(&mut self, literal: &Literal) {
        let line = literal.line;
        if !literal.is_negated {
            return self.positive(literal);
        }
        let ((), inner) = self.aside(|this| this.positive(literal));
        self.require(&inner.negation(), line);
        self.negated_rule(&literal.kind, line);
    }

    fn negated_rule(&mut self, negated: &LiteralKind, line: u32) {
        let LiteralKind::Term(term) = negated else { return };
        let Some(name) = term.as_names().and_then(|names| self.rule_named(&names)) else { return };
        if self.index.get(&name).iter().all(Definition::is_collection) {
            let name = term.as_names().unwrap_or_default().join(".");
            let advice = format!("write `count({name}) == 0`");
            self.problem(
                line,
                format!("`not {name}` can never hold: even an empty set is true; {advice}"),
            );
        } else {
            self.require(&Conditions::rule(name, false), line);
        }
    }

    fn positive(&mut self, literal: &Literal) {
        let line = literal.line;
        match &literal.kind {
            LiteralKind::Term(term) => {
                let shape = self.value(term);
                let truth = self.truth(&shape, line);
                self.require(&truth, line);
                if let Some(rule) = self.tested_rule(term) {
                    self.require(&rule, line);
                }
            }
            LiteralKind::Assign(pattern, term) => {
                let shape = self.term(term);
                self.assign(pattern, shape);
            }
            LiteralKind::Unify(left, right) => {
                let (pattern, term) =
                    if self.is_pattern(right) { (right, left) } else { (left, right) };
                let shape = self.term(term);
                self.bind(pattern, shape);
            }
            LiteralKind::Some(names) => {
                self.frame.variables.extend(names.iter().map(|name| (name.clone(), None)));
            }
            LiteralKind::SomeIn { key, value, collection } => {
                let collection = self.term(collection);
                let (found_key, item) = self.each(&collection, line);
                if let Some(key) = key {
                    self.assign(key, found_key);
                }
                self.assign(value, item);
            }
            LiteralKind::Every { key, value, collection, body } => {
                let collection = self.term(collection);
                self.lose_track();
                self.aside(|this| {
                    let (found_key, item) = this.each(&collection, line);
                    this.frame.variables.extend(key.clone().map(|key| (key, Some(found_key))));
                    this.frame.variables.push((value.clone(), Some(item)));
                    this.body(body);
                });
            }
            LiteralKind::Not(body) => {
                let ((), inner) = self.aside(|this| this.body(body));
                self.require(&inner.negation(), line);
                if let [only] = &body[..]
                    && !only.is_negated
                    && only.with.is_empty()
                {
                    self.negated_rule(&only.kind, line);
                }
            }
        }
    }

    /// When a value is anything but `false`.
    fn truth(&mut self, shape: &Shape, line: u32) -> Conditions {
        match shape {
            Shape::Known(_, Origin::Inline) if !shape.is_false() => Conditions::always(),
            Shape::Member(values, _) if !values.contains(&false.into()) => Conditions::always(),
            Shape::Input(path) => {
                if path.is(&["facts", "opaque"]) {
                    let advice = "compare it with null";
                    self.problem(
                        line,
                        format!("`{path}` is null or a string, and both are true; {advice}"),
                    );
                }
                self.found.optional.insert(path.anonymous());
                self.found.tested_bare.insert(path.anonymous());
                self.frame.tested.note_alone(path);
                Conditions::field(path, Domain::compared(Operator::NotEqual, &false.into()))
            }
            Shape::Reply { .. } => {
                self.check_truth(shape, line);
                Conditions::unknown()
            }
            Shape::Cases(cases) => {
                let cases = cases.iter().filter(|case| !case.shape.is_false());
                Conditions::any(cases.map(|case| match case.shape {
                    Shape::Known(Value::Bool(true), _) => case.when.clone(),
                    _ => case.when.clone().inexact(),
                }))
            }
            _ => Conditions::unknown(),
        }
    }

    /// What `rule`, `count(rule) == 0` or `count(rule) > 0` says of that rule.
    fn tested_rule(&self, term: &Term) -> Option<Conditions> {
        let TermKind::Call { name, arguments, .. } = &term.kind else {
            let name = self.rule_named(&term.as_names()?)?;
            let is_collection = self.index.get(&name).iter().any(Definition::is_collection);
            return (!is_collection).then(|| Conditions::rule(name, true));
        };
        let [Term { kind: TermKind::Call { name: count, arguments: counted, .. }, .. }, zero] =
            &arguments[..]
        else {
            return None;
        };
        let holds = match Operator::named(name)? {
            _ if count != "count" || zero.as_constant()?.as_i64()? != 0 => return None,
            Operator::Equal => false,
            Operator::Greater | Operator::NotEqual => true,
            _ => return None,
        };
        let name = self.rule_named(&counted.first()?.as_names()?)?;
        let is_collection = self.index.get(&name).iter().all(Definition::is_collection);
        is_collection.then(|| Conditions::rule(name, holds))
    }
}
