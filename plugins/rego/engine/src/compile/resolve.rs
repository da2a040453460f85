//! Decides whether each name is a variable, a rule or an import, and gives variables their slots.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Findings,
    clause::{Branch, Clause, Goal, Term},
    outline::{Outline, Root},
};
use crate::{
    Value,
    ast::{self, Literal, Module, Rule, RuleKind, TermKind},
    ir::{Gather, Op, Site, Slot},
};

/// Resolves one branch of a rule.
pub struct Resolver<'m, 'c> {
    pub module: &'m Module,
    pub outline: &'c Outline<'m>,
    pub findings: &'c mut Findings,
    names: Vec<Option<&'m str>>,
    scope: Scope<'m>,
    enclosing: Vec<Scope<'m>>,
    /// Variables that nothing declares. Each belongs to the outermost body that mentions it.
    undeclared: BTreeMap<&'m str, Slot>,
}

#[derive(Default)]
struct Scope<'m> {
    declared: BTreeMap<&'m str, Slot>,
    undeclared: BTreeSet<&'m str>,
}

impl<'m, 'c> Resolver<'m, 'c> {
    pub fn new(module: &'m Module, outline: &'c Outline<'m>, findings: &'c mut Findings) -> Self {
        let (names, scope, enclosing, undeclared) = Default::default();
        Self { module, outline, findings, names, scope, enclosing, undeclared }
    }

    pub fn branch(mut self, rule: &'m Rule, branch: &'m ast::Branch) -> Branch<'m> {
        let site = self.site(branch.line);
        self.findings.coverable.push(site);
        let parameters = if let RuleKind::Function(terms) = &rule.kind { &terms[..] } else { &[] };
        self.names.resize(parameters.len(), None);
        let mut body = Vec::new();
        for (slot, parameter) in parameters.iter().enumerate() {
            match &parameter.kind {
                TermKind::Var(name) if !self.is_declared(name) => self.declare_as(name, slot, site),
                _ => {
                    let terms = vec![Term::Var(slot), self.pattern(parameter, 0)];
                    body.push(Clause::new(site, Goal::Unify, terms));
                }
            }
        }
        body.extend(self.body(&branch.body));
        let keys = rule.path.iter().skip_while(|key| key.as_constant().is_some());
        let keys: Vec<_> = keys.map(|key| self.term(key)).collect();
        let head = [keys.clone(), vec![self.term(&branch.value)]].concat();
        let head = head.into_iter().map(|term| self.set_aside(term, site, &mut body)).collect();
        Branch { site, names: self.names, arity: parameters.len(), body, keys, head }
    }

    pub fn site(&mut self, line: u32) -> Site {
        self.findings.site(self.module.file, line)
    }

    /// Reports a mistake, and returns a term to go on with.
    pub fn refuse(&mut self, site: Site, message: String) -> Term {
        self.findings.refuse(site, message);
        Term::Constant(Value::Null)
    }

    pub fn fresh(&mut self, name: Option<&'m str>) -> Slot {
        self.names.push(name);
        self.names.len() - 1
    }

    /// Has a new clause of `body` evaluate the term, and returns the variable that it binds.
    pub fn set_aside(&mut self, term: Term, site: Site, body: &mut Vec<Clause>) -> Term {
        if matches!(term, Term::Constant(_) | Term::Var(_)) {
            return term;
        }
        let variable = Term::Var(self.fresh(None));
        body.push(Clause::new(site, Goal::Unify, vec![term, variable.clone()]));
        variable
    }

    pub fn scoped<T>(&mut self, resolve: impl FnOnce(&mut Self) -> T) -> T {
        self.enclosing.push(std::mem::take(&mut self.scope));
        let resolved = resolve(self);
        self.scope = self.enclosing.pop().unwrap_or_default();
        resolved
    }

    fn declared(&self, name: &str) -> Option<Slot> {
        let mut scopes = self.enclosing.iter().chain([&self.scope]).rev();
        scopes.find_map(|scope| scope.declared.get(name).copied())
    }

    pub fn is_declared(&self, name: &str) -> bool {
        self.declared(name).is_some()
    }

    pub fn declare(&mut self, name: &'m str, site: Site) -> Term {
        let slot = self.fresh(None);
        self.declare_as(name, slot, site);
        Term::Var(slot)
    }

    fn declare_as(&mut self, name: &'m str, slot: Slot, site: Site) {
        self.names[slot] = Some(name);
        let problem = match name {
            "_" => return,
            "input" | "data" if !self.module.is_v0 => "may not be a variable's name",
            _ if self.scope.declared.insert(name, slot).is_some() => {
                "is already declared in this rule; to compare with it, use `==`"
            }
            _ if self.scope.undeclared.contains(name) => "is used before it is declared",
            _ => return,
        };
        self.findings.refuse(site, format!("`{name}` {problem}"));
    }

    /// The slot that the next variable will get.
    pub fn next_slot(&self) -> Slot {
        self.names.len()
    }

    /// Declares the variables of a pattern. One with a slot from `first` on is being repeated in it.
    pub fn pattern(&mut self, term: &'m ast::Term, first: Slot) -> Term {
        let site = self.site(term.line);
        match &term.kind {
            TermKind::Var(name) => match self.scope.declared.get(name.as_str()) {
                Some(slot) if *slot >= first => Term::Var(*slot),
                _ => self.declare(name, site),
            },
            TermKind::Array(items) => {
                let items = items.iter().map(|item| self.pattern(item, first));
                Term::Apply(Op::Array, items.collect(), site)
            }
            TermKind::Object(entries) => {
                let entries = entries.iter();
                let parts =
                    entries.flat_map(|(key, value)| [self.term(key), self.pattern(value, first)]);
                Term::Apply(Op::Object, parts.collect(), site)
            }
            _ => self.term(term),
        }
    }

    pub fn terms(&mut self, terms: &'m [ast::Term]) -> Vec<Term> {
        terms.iter().map(|term| self.term(term)).collect()
    }

    pub fn term(&mut self, term: &'m ast::Term) -> Term {
        if let Some(value) = term.as_constant() {
            return Term::Constant(value.clone());
        }
        let site = self.site(term.line);
        match &term.kind {
            TermKind::Constant(value) => Term::Constant(value.clone()),
            TermKind::Var(_) => self.reference(term, &[], site),
            TermKind::Ref(head, keys) => self.reference(head, keys, site),
            TermKind::Array(items) => Term::Apply(Op::Array, self.terms(items), site),
            TermKind::Set(items) => Term::Apply(Op::Set, self.terms(items), site),
            TermKind::Object(entries) => {
                // Of equal keys the last wins, and OPA takes the constant ones first.
                let with_keys = |are_constant| {
                    entries
                        .iter()
                        .filter(move |(key, _)| key.as_constant().is_some() == are_constant)
                };
                let entries = with_keys(true).chain(with_keys(false));
                let parts = entries.flat_map(|(key, value)| [self.term(key), self.term(value)]);
                Term::Apply(Op::Object, parts.collect(), site)
            }
            TermKind::Call { name, arguments, is_infix } => {
                self.call(name, arguments, *is_infix, site)
            }
            TermKind::ArrayComprehension(item, body) => {
                self.closure(Gather::Array, &[item], body, site)
            }
            TermKind::SetComprehension(item, body) => {
                self.closure(Gather::Set, &[item], body, site)
            }
            TermKind::ObjectComprehension(entry, body) => {
                self.closure(Gather::Object, &[&entry.0, &entry.1], body, site)
            }
            TermKind::Template(parts) => Term::Apply(Op::Template, self.terms(parts), site),
        }
    }

    pub fn closure(
        &mut self,
        gather: Gather,
        head: &[&'m ast::Term],
        body: &'m [Literal],
        site: Site,
    ) -> Term {
        self.scoped(|this| {
            let mut body = this.body(body);
            let head: Vec<_> = head.iter().map(|term| this.term(term)).collect();
            let head = head.into_iter().map(|term| this.set_aside(term, site, &mut body)).collect();
            Term::closure(site, gather, body, head)
        })
    }

    /// What `name` stands for, unless it is a variable.
    pub fn global(&self, name: &str) -> Option<(Root, Vec<Value>)> {
        if self.is_declared(name) { None } else { self.outline.global(self.module, name) }
    }

    fn reference(&mut self, head: &'m ast::Term, keys: &'m [ast::Term], site: Site) -> Term {
        let head = match &head.kind {
            TermKind::Var(name) => match self.global(name) {
                Some((root, path)) => {
                    let path = path.into_iter().map(Term::Constant).chain(self.terms(keys));
                    return self.document(root, path.collect(), site);
                }
                None => Term::Var(self.variable(name)),
            },
            _ => self.term(head),
        };
        if keys.is_empty() {
            return head;
        }
        Term::Apply(Op::Index, [head].into_iter().chain(self.terms(keys)).collect(), site)
    }

    fn variable(&mut self, name: &'m str) -> Slot {
        if name == "_" {
            return self.fresh(Some(name));
        }
        self.declared(name).unwrap_or_else(|| {
            self.scope.undeclared.insert(name);
            let known = self.undeclared.get(name).copied();
            let slot = known.unwrap_or_else(|| self.fresh(Some(name)));
            self.undeclared.insert(name, slot);
            slot
        })
    }

    /// A reference into `input` or `data`, which uses every rule that it could reach.
    pub fn document(&mut self, root: Root, path: Vec<Term>, site: Site) -> Term {
        if root == Root::Input {
            return Term::Apply(Op::Input, path, site);
        }
        let outline = self.outline;
        let mut used = Vec::new();
        let ends =
            outline.tree.follow(path.iter().map(Term::as_constant), |node| used.extend(node.group));
        let mut named = used.iter().copied().chain(ends.iter().filter_map(|node| node.group));
        if path.iter().all(|key| key.as_constant().is_some())
            && let Some(function) = named.find(|id| outline.is_function(*id))
        {
            let name = &outline.groups[function].name;
            return self.refuse(site, format!("`{name}` is a function, so it needs its arguments"));
        }
        used.extend(ends.iter().flat_map(|node| node.groups()));
        let rules = used.into_iter().filter(|id| !outline.is_function(*id));
        self.findings.uses.extend(rules.map(|id| (id, site)));
        Term::Apply(Op::Data, path, site)
    }
}
