//! Gives each kind of term its shape.

use std::rc::Rc;

use rego_engine::ast::{Literal, Term, TermKind};

use super::{
    Analyzer,
    index::Definition,
    path::Path,
    shape::{Case, Origin, Shape},
};

impl Analyzer<'_> {
    /// As [`term`](Self::term), for a term that is used whole.
    pub(super) fn value(&mut self, term: &Term) -> Shape {
        let shape = self.term(term);
        self.whole(shape)
    }

    pub(super) fn term(&mut self, term: &Term) -> Shape {
        let line = term.line;
        match &term.kind {
            TermKind::Constant(value) => Shape::constant(value),
            TermKind::Var(name) => self.name(name, line),
            TermKind::Ref(head, keys) => {
                let head = self.term(head);
                let shape = keys.iter().fold(head, |shape, key| self.step(&shape, key));
                self.require_presence(&shape, line);
                shape
            }
            TermKind::Array(items) => Shape::Array(self.values(items).into()),
            TermKind::Set(items) => Shape::set_of(Shape::any_of(self.values(items), self.at(line))),
            TermKind::Object(entries) => {
                let entries = entries.iter().map(|(key, item)| (self.value(key), self.value(item)));
                Shape::Object(entries.collect())
            }
            TermKind::Template(parts) => {
                // A part that is undefined is printed as such.
                let parts = parts.iter().map(|part| self.aside(|this| this.value(part)).0);
                Shape::text(&parts.collect::<Vec<_>>())
            }
            TermKind::Call { name, arguments, .. } => self.call(name, arguments, line),
            TermKind::ArrayComprehension(item, body) => {
                Shape::Collection(Rc::new((Shape::Number, self.comprehension(item, None, body))))
            }
            TermKind::SetComprehension(item, body) => {
                Shape::set_of(self.comprehension(item, None, body))
            }
            TermKind::ObjectComprehension(entry, body) => {
                let item = self.comprehension(&entry.1, Some(&entry.0), body);
                Shape::Collection(Rc::new((Shape::Unknown, item)))
            }
        }
    }

    pub(super) fn whole(&mut self, shape: Shape) -> Shape {
        match &shape {
            Shape::Package(name) => {
                self.use_whole(name);
                return Shape::Unknown;
            }
            Shape::Cases(cases) => {
                for case in cases.iter() {
                    self.whole(case.shape.clone());
                }
            }
            _ => {}
        }
        shape
    }

    pub(super) fn values(&mut self, terms: &[Term]) -> Vec<Shape> {
        terms.iter().map(|term| self.value(term)).collect()
    }

    fn name(&mut self, name: &str, line: u32) -> Shape {
        if let Some(Some(shape)) = self.variable(name) {
            return shape.clone();
        }
        let global = self.index.resolve(self.frame.module, name);
        let Some(names) = global.filter(|_| self.variable(name).is_none()) else {
            // Rego reorders a body, so a later line may bind it.
            self.lose_track();
            return Shape::Unknown;
        };
        let root = match names.first().map(String::as_str) {
            Some("data") => Shape::Package(Vec::new()),
            _ if self.is_mocked => Shape::Unknown,
            _ => Shape::Input(Path::default()),
        };
        // A mistake in an import is reported there, once.
        let import = self.frame.module.imports.iter().find(|import| import.alias == name);
        let mut shape = root;
        for (position, key) in names.iter().enumerate().skip(1) {
            let is_rule = !self.index.get(&names[1..=position]).is_empty();
            let line = import.filter(|_| !is_rule).map_or(line, |import| import.line);
            shape = self.written_lookup(&shape, &Shape::constant(key.as_str()), line);
        }
        self.require_presence(&shape, line);
        shape
    }

    fn call(&mut self, name: &str, arguments: &[Term], line: u32) -> Shape {
        let function = self.rule_named(&name.split('.').collect::<Vec<_>>());
        let definition = function.as_ref().and_then(|name| self.index.get(name).first().copied());
        let (Some(function), Some(definition)) =
            (function, definition.filter(Definition::is_function))
        else {
            return self.builtin(name, arguments, line);
        };
        if self.project.is_lockgates(definition.module.file) {
            return self.builtin(&function.join("."), arguments, line);
        }
        let shapes = self.values(arguments);
        let definitions = self.index.get(&function);
        self.frame.tested.is_head_filtered |= definitions.len() > 1
            || definition.rule.branches.iter().any(|branch| !branch.body.is_empty());
        let shape = self.function(&function, &shapes, line);
        // One argument more takes the result.
        match &definition.rule.kind {
            rego_engine::ast::RuleKind::Function(parameters)
                if parameters.len() < arguments.len() =>
            {
                Shape::Unknown
            }
            _ => shape,
        }
    }

    fn comprehension(&mut self, item: &Term, key: Option<&Term>, body: &[Literal]) -> Shape {
        let (shape, when) = self.aside(|this| {
            this.body(body);
            if let Some(key) = key {
                this.value(key);
            }
            this.value(item)
        });
        // The other lines may leave some members out.
        let shape = if body.len() > 1 && matches!(shape, Shape::Member(..)) {
            Shape::Unknown
        } else {
            shape
        };
        let case = Case { shape, when: when.inexact(), at: self.at(item.line) };
        Shape::Cases([case.exported(Origin::Inline)].into())
    }
}
