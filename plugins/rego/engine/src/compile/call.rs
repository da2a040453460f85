//! Finds the function that a call names, and checks the call against it.

use super::{
    clause::{Goal, Term},
    outline::Root,
    resolve::Resolver,
    suggestion,
};
use crate::{
    Value,
    ast::{self, TermKind},
    builtins::{self, Lookup},
    ir::{Callee, GroupId, Op, Shape, Site},
    tree::spell,
};

/// The mistake has been reported.
pub struct Refused;

impl<'m> Resolver<'m, '_> {
    /// A term that is a whole expression. There a call may take one more argument, for its result.
    pub fn statement(&mut self, term: &'m ast::Term, site: Site) -> (Goal, Vec<Term>) {
        if let TermKind::Call { name, arguments, is_infix: false } = &term.kind
            && let Some((output, inputs)) = arguments.split_last()
        {
            let arity = match (self.own_function(name), builtins::lookup(name)) {
                (Some(id), _) => Some(self.arity(Callee::Function(id))),
                (_, Lookup::Found(builtin)) => Some(builtin.arity),
                _ if name == "eq" && inputs.len() == 1 => {
                    return (Goal::Unify, self.terms(arguments));
                }
                _ => (name == "walk").then_some(1),
            };
            if arity == Some(inputs.len()) {
                return (
                    Goal::Unify,
                    vec![self.call(name, inputs, false, site), self.term(output)],
                );
            }
        }
        (Goal::Test, vec![self.term(term)])
    }

    pub fn call(&mut self, name: &str, given: &'m [ast::Term], is_infix: bool, site: Site) -> Term {
        let mut operands = self.terms(given);
        let own = self.own_function(name).filter(|_| !is_infix);
        let callee = match own {
            Some(id) => Some(Ok(Callee::Function(id))),
            None => self.builtin(name, site),
        };
        let (op, arity) = match (callee, name) {
            (Some(Ok(callee)), _) => (Op::Call(callee), self.arity(callee)),
            (Some(Err(Refused)), _) => return Term::Constant(Value::Null),
            (None, "walk") => (Op::Walk, 1),
            (None, "print") => (Op::Print, operands.len()),
            (None, _) => match self.own(name) {
                // `f() := 1` is a rule like any other.
                Some((path, _)) if operands.is_empty() => {
                    let path = path.into_iter().map(Term::Constant).collect();
                    return self.document(Root::Data, path, site);
                }
                Some(_) => return self.refuse(site, format!("`{name}` is a rule, not a function")),
                None => return self.refuse(site, self.no_such_function(name)),
            },
        };
        if operands.len() != arity {
            let (wanted, found) = (arguments(arity), operands.len());
            return self.refuse(site, format!("`{name}` takes {wanted}, but is given {found}"));
        }
        if let Op::Call(callee) = op {
            self.uses(callee, site);
        }
        if let Op::Call(Callee::Builtin(builtin)) = op {
            if let ("internal.member_2", [_, collection]) = (name, &mut operands[..]) {
                self.speed_up_search(collection);
            }
            let constants: Vec<_> =
                operands.iter().map(|term| term.as_constant().cloned()).collect();
            if let Err(problem) = builtins::prepare(builtin.name, &constants) {
                return self.refuse(site, format!("`{name}`: {problem}"));
            }
        }
        Term::Apply(op, operands, site)
    }

    fn speed_up_search(&mut self, collection: &mut Term) {
        match collection {
            Term::Constant(Value::Array(items)) => {
                *collection = Term::Constant(Value::set(items.iter()))
            }
            Term::Apply(Op::Data, path, _) => {
                let path: Option<_> = path.iter().map(|key| key.as_constant().cloned()).collect();
                self.findings.searched.extend(path);
            }
            _ => {}
        }
    }

    /// The function that a name in a `with` stands for, if it is not a variable or a document.
    pub fn function_named(&mut self, name: &str, site: Site) -> Option<Result<Callee, Refused>> {
        let first = name.split('.').next()?;
        match self.own_function(name) {
            _ if self.is_declared(first) => None,
            Some(id) => Some(Ok(Callee::Function(id))),
            None if self.global(first).is_some() => None,
            None => self.builtin(name, site),
        }
    }

    pub fn arity(&self, callee: Callee) -> usize {
        match callee {
            Callee::Builtin(builtin) => builtin.arity,
            Callee::Function(id) => match self.outline.groups[id].shape {
                Shape::Function(arity) => arity,
                _ => 0,
            },
        }
    }

    pub fn uses(&mut self, callee: Callee, site: Site) {
        if let Callee::Function(id) = callee {
            self.findings.uses.push((id, site));
        }
    }

    fn builtin(&mut self, name: &str, site: Site) -> Option<Result<Callee, Refused>> {
        let problem = match builtins::lookup(name) {
            Lookup::Found(builtin) => return Some(Ok(Callee::Builtin(builtin))),
            Lookup::Unknown => return None,
            Lookup::Impure => "cannot be pure, so no policy may call it",
            Lookup::Unsupported => "is a built-in of OPA that is not supported here",
        };
        self.refuse(site, format!("`{name}` {problem}"));
        Some(Err(Refused))
    }

    fn path_in_data(&self, name: &str) -> Option<Vec<Value>> {
        let mut names = name.split('.');
        let (root, mut path) = self.outline.global(self.module, names.next()?)?;
        path.extend(names.map(Value::from));
        (root == Root::Data).then_some(path)
    }

    fn own(&self, name: &str) -> Option<(Vec<Value>, GroupId)> {
        let path = self.path_in_data(name)?;
        let id = self.outline.tree.get(&path)?.group?;
        Some((path, id))
    }

    fn own_function(&self, name: &str) -> Option<GroupId> {
        self.own(name).map(|(_, id)| id).filter(|id| self.outline.is_function(*id))
    }

    fn no_such_function(&self, name: &str) -> String {
        // Each function as this module could write it.
        let mut known: Vec<String> =
            builtins::names().chain(["print", "walk"]).map(Into::into).collect();
        let functions =
            self.outline.groups.iter().filter(|group| matches!(group.shape, Shape::Function(_)));
        let functions: Vec<_> = functions.map(|group| &group.name).collect();
        for global in self.outline.globals(self.module) {
            let Some(path) = self.path_in_data(global) else { continue };
            let prefix = spell("data", &path);
            let rests = functions.iter().filter_map(|function| function.strip_prefix(&prefix));
            let rests = rests.filter(|rest| rest.is_empty() || rest.starts_with('.'));
            known.extend(rests.map(|rest| format!("{global}{rest}")));
        }
        let hint = suggestion(name, known.iter().map(String::as_str));
        format!("there is no function `{name}` here{hint}")
    }
}

pub fn arguments(count: usize) -> String {
    format!("{count} argument{}", if count == 1 { "" } else { "s" })
}
