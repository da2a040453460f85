//! The rules of all modules, by their place in `data`.

use std::collections::{BTreeMap, BTreeSet};

use rego_engine::{
    Location,
    ast::{Module, Rule, RuleKind, Term},
};

/// The package, the rule's name, and the constant keys that follow it in its head.
pub type RuleName = Vec<String>;

#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub module: &'a Module,
    pub rule: &'a Rule,
    /// The keys of the head from the first that is not a constant string.
    pub keys: &'a [Term],
}

pub struct Index<'a>(BTreeMap<RuleName, Vec<Definition<'a>>>);

impl Definition<'_> {
    pub fn at(&self) -> Location {
        Location { file: self.module.file, line: self.rule.line }
    }

    pub fn is_function(&self) -> bool {
        matches!(self.rule.kind, RuleKind::Function(_))
    }

    /// Such a rule is defined, and empty, when no body holds.
    pub fn is_collection(&self) -> bool {
        matches!(self.rule.kind, RuleKind::Contains) || !self.keys.is_empty()
    }
}

impl<'a> Index<'a> {
    pub fn new(modules: impl Iterator<Item = &'a Module>) -> Self {
        let mut index = BTreeMap::<_, Vec<_>>::new();
        for (module, rule) in modules.flat_map(|m| m.rules.iter().map(move |rule| (m, rule))) {
            let fixed: Vec<_> =
                rule.path.iter().map_while(|key| key.as_constant()?.as_str()).collect();
            let keys = &rule.path[fixed.len()..];
            let mut name = child(&module.package, &rule.name);
            name.extend(fixed.into_iter().map(String::from));
            index.entry(name).or_default().push(Definition { module, rule, keys });
        }
        Self(index)
    }

    pub fn get(&self, name: &[String]) -> &[Definition<'a>] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// The rule of that name, and all beneath it.
    pub fn within<'s>(
        &'s self,
        name: &'s [String],
    ) -> impl Iterator<Item = (&'s RuleName, &'s Vec<Definition<'a>>)> {
        self.0.range(name.to_vec()..).take_while(move |(other, _)| other.starts_with(name))
    }

    pub fn children(&self, name: &[String]) -> BTreeSet<String> {
        self.within(name).filter_map(|(other, _)| other.get(name.len()).cloned()).collect()
    }

    /// What a name that is not a variable stands for in a module, from `input` or `data` on.
    pub fn resolve(&self, module: &Module, name: &str) -> Option<Vec<String>> {
        if let Some(import) = module.imports.iter().find(|import| import.alias == name) {
            return Some(import.path.clone());
        }
        if matches!(name, "input" | "data") {
            return Some(vec![name.into()]);
        }
        let own = child(&module.package, name);
        let mut definitions = self.within(&own).flat_map(|(_, definitions)| definitions);
        let is_own = definitions.any(|definition| definition.module.package == module.package);
        is_own.then(|| [&["data".into()], &own[..]].concat())
    }
}

pub fn child(parent: &[String], name: &str) -> RuleName {
    [parent, &[name.into()]].concat()
}
