//! Makes a redaction or a withholding that is undefined an error.
//!
//! Rego would drop it from the set, so a message that quotes a missing field would pass the result.

use rego_engine::{
    Value,
    ast::{Literal, LiteralKind, Module, Term, TermKind},
};

use super::{FUNCTIONS, RULE};
use crate::{analysis::Index, project::Project};

/// The project's modules, with a value required of each call of [`FUNCTIONS`], and of each item of
/// [`RULE`] in the package of `deciding`.
pub fn modules(project: &Project, index: &Index, deciding: &Module) -> Vec<Module> {
    let mut modules = project.modules.clone();
    for (copy, module) in modules.iter_mut().zip(&project.modules) {
        if project.is_test(module.file) || project.is_lockgates(module.file) {
            continue;
        }
        let rewriter = Rewriter { project, index, module };
        for rule in &mut copy.rules {
            let is_item = rule.name == RULE && module.package == deciding.package;
            for branch in &mut rule.branches {
                rewriter.body(&mut branch.body);
                rewriter.term(&mut branch.value);
                if is_item {
                    require(&mut branch.value);
                }
            }
        }
    }
    modules
}

struct Rewriter<'a> {
    project: &'a Project,
    index: &'a Index<'a>,
    module: &'a Module,
}

impl Rewriter<'_> {
    fn body(&self, body: &mut [Literal]) {
        for literal in body {
            match &mut literal.kind {
                LiteralKind::Term(term) | LiteralKind::SomeIn { collection: term, .. } => {
                    self.term(term)
                }
                LiteralKind::Assign(left, right) | LiteralKind::Unify(left, right) => {
                    self.term(left);
                    self.term(right);
                }
                LiteralKind::Every { .. } | LiteralKind::Not(_) | LiteralKind::Some(_) => {}
            }
        }
    }

    fn term(&self, term: &mut Term) {
        match &mut term.kind {
            TermKind::Constant(_) | TermKind::Var(_) | TermKind::Template(_) => {}
            TermKind::Call { name, arguments, .. } if arguments.len() == 2 && self.builds(name) => {
                require(term)
            }
            TermKind::Ref(head, _) => self.term(head),
            TermKind::Array(items)
            | TermKind::Set(items)
            | TermKind::Call { arguments: items, .. } => {
                items.iter_mut().for_each(|item| self.term(item))
            }
            TermKind::Object(entries) => entries.iter_mut().for_each(|(_, item)| self.term(item)),
            TermKind::ArrayComprehension(item, body) | TermKind::SetComprehension(item, body) => {
                self.term(item);
                self.body(body);
            }
            TermKind::ObjectComprehension(entry, body) => {
                self.term(&mut entry.1);
                self.body(body);
            }
        }
    }

    /// Whether a call of this name is one of [`FUNCTIONS`], however it was imported.
    fn builds(&self, name: &str) -> bool {
        let mut names = name.split('.');
        let global = names.next().and_then(|first| self.index.resolve(self.module, first));
        let path = global.map(|global| global.into_iter().skip(1).chain(names.map(String::from)));
        let path: Vec<_> = path.into_iter().flatten().collect();
        match self.index.get(&path).first() {
            Some(own) => {
                self.project.is_lockgates(own.module.file) && FUNCTIONS.contains(&&*path.join("."))
            }
            None => FUNCTIONS.contains(&name),
        }
    }
}

/// Turns `term` into `lockgate.required([term | true])[_]`.
fn require(term: &mut Term) {
    let line = term.line;
    let at = |kind| Term { line, kind };
    let own = std::mem::replace(term, at(TermKind::Constant(Value::Null)));
    let arguments = vec![at(TermKind::ArrayComprehension(own.into(), Vec::new()))];
    let call = TermKind::Call { name: "lockgate.required".into(), arguments, is_infix: false };
    *term = at(TermKind::Ref(at(call).into(), vec![at(TermKind::Var("_".into()))]));
}
