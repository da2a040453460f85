//! Places each rule in `data`, and refuses rules that claim the same place in different ways.

use std::collections::{BTreeMap, BTreeSet};

use super::Findings;
use crate::{
    Value,
    ast::{Module, Rule, RuleKind},
    ir::{Group, GroupId, Shape},
    tree::{Node, spell},
};

/// Evaluation recurses over the tree of packages and rules.
const PATH_LENGTH_MAX: usize = 100;

#[derive(Default)]
pub struct Outline<'m> {
    pub tree: Node,
    pub groups: Vec<Group>,
    /// The first names of the rules of each package, in any of its files.
    names: BTreeMap<&'m [String], BTreeSet<&'m str>>,
}

/// Each rule with its module and its group.
type Placed<'m> = Vec<(&'m Module, &'m Rule, GroupId)>;

impl<'m> Outline<'m> {
    pub fn new(modules: &'m [Module], data: &Value, findings: &mut Findings) -> (Self, Placed<'m>) {
        let (mut outline, mut placed, mut paths) = (Self::default(), Vec::new(), Vec::new());
        for module in modules {
            let package = keys(&module.package);
            let site = findings.site(module.file, module.package_line);
            let longest = module.rules.iter().map(|rule| rule.path.len()).max().unwrap_or(0);
            if package.len() + longest >= PATH_LENGTH_MAX {
                findings.refuse(site, format!("a rule's path has over {PATH_LENGTH_MAX} parts"));
                continue;
            }
            outline.tree.insert(&package);
            if collides(data, &package, |value| value.as_object().is_none()) {
                let name = spell("data", &package);
                findings
                    .refuse(site, format!("`{name}` is both a package and a value in the data"));
            }
            for rule in &module.rules {
                outline.names.entry(&module.package).or_default().insert(&rule.name);
                let mut path = package.clone();
                path.push(rule.name.as_str().into());
                path.extend(rule.path.iter().map_while(|key| key.as_constant().cloned()));
                let id = outline.place(module, rule, &path, findings);
                if id == paths.len() {
                    paths.push(path);
                }
                placed.push((module, rule, id));
            }
        }
        let packages: BTreeSet<_> = modules.iter().map(|module| keys(&module.package)).collect();
        for (Group { name, site, shape, .. }, path) in outline.groups.iter().zip(&paths) {
            let is_parent = outline.tree.get(path).is_some_and(|node| !node.children.is_empty());
            if *shape != Shape::Object && (is_parent || packages.contains(path)) {
                let message =
                    format!("the rule `{name}` conflicts with a rule or package under it");
                findings.refuse(*site, message);
            } else if collides(data, path, |_| true) {
                findings.refuse(*site, format!("`{name}` is both a rule and a value in the data"));
            }
        }
        (outline, placed)
    }

    fn place(
        &mut self,
        module: &Module,
        rule: &Rule,
        path: &[Value],
        findings: &mut Findings,
    ) -> GroupId {
        let site = findings.site(module.file, rule.line);
        let shape = match &rule.kind {
            RuleKind::Function(parameters) => Shape::Function(parameters.len()),
            _ if rule.path.iter().any(|key| key.as_constant().is_none()) => Shape::Object,
            RuleKind::Contains => Shape::Set,
            RuleKind::Value => Shape::Single,
        };
        let id = *self.tree.insert(path).group.get_or_insert(self.groups.len());
        match self.groups.get(id) {
            None => self.groups.push(Group {
                name: spell("data", path),
                site,
                shape,
                definitions: Vec::new(),
                default: None,
                has_one_value: false,
            }),
            Some(group) if group.shape != shape => {
                let first = findings.locations[group.site];
                let place = match first.file == module.file {
                    true => format!("on line {}", first.line),
                    false => "in another file".into(),
                };
                let (name, here, there) = (&group.name, describe(shape), describe(group.shape));
                findings.refuse(site, format!("`{name}` is {here} here, but {there} {place}"));
            }
            Some(_) => {}
        }
        id
    }

    /// What `name` stands for in a module if it is no variable: a root and a path from it.
    pub fn global(&self, module: &Module, name: &str) -> Option<(Root, Vec<Value>)> {
        let root = |name: &str| match name {
            "input" => Some(Root::Input),
            "data" => Some(Root::Data),
            _ => None,
        };
        if let Some(import) = module.imports.iter().find(|import| import.alias == name) {
            let (first, rest) = import.path.split_first()?;
            return Some((root(first)?, keys(rest)));
        }
        if self.names.get(&module.package[..]).is_some_and(|names| names.contains(name)) {
            return Some((Root::Data, [keys(&module.package), vec![name.into()]].concat()));
        }
        Some((root(name)?, Vec::new()))
    }

    /// Every name that [`Self::global`] knows in a module.
    pub fn globals<'a>(&'a self, module: &'a Module) -> impl Iterator<Item = &'a str> {
        let rules = self.names.get(&module.package[..]).into_iter().flatten().copied();
        let imports = module.imports.iter().map(|import| import.alias.as_str());
        rules.chain(imports).chain(["input", "data"])
    }

    pub fn is_function(&self, id: GroupId) -> bool {
        matches!(self.groups[id].shape, Shape::Function(_))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Root {
    Input,
    Data,
}

fn keys(names: &[String]) -> Vec<Value> {
    names.iter().map(|name| name.as_str().into()).collect()
}

/// Whether the data has what is no object on the way to `path`, or a value at it that `is_in_way`.
fn collides(data: &Value, path: &[Value], is_in_way: fn(&Value) -> bool) -> bool {
    match (path.split_first(), data.as_object()) {
        (None, _) => is_in_way(data),
        (Some(_), None) => true,
        (Some((key, rest)), Some(entries)) => {
            entries.get(key).is_some_and(|inner| collides(inner, rest, is_in_way))
        }
    }
}

fn describe(shape: Shape) -> String {
    match shape {
        Shape::Single => "a single value".into(),
        Shape::Set => "a set".into(),
        Shape::Object => "an object with variable keys".into(),
        Shape::Function(arity) => format!("a function of {}", super::call::arguments(arity)),
    }
}
