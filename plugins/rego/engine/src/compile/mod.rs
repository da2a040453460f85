//! Checks modules and turns them into a program.
//!
//! `outline` places every rule in `data`. Then each body goes through `resolve`, which gives names
//! their meanings, and `plan`, which orders it so that every variable is bound before it is used.

mod call;
mod clause;
mod guard;
mod iterate;
mod literal;
mod negation;
mod outline;
mod plan;
mod recursion;
mod resolve;

use std::collections::BTreeMap;

use self::{outline::Outline, plan::Planner, resolve::Resolver};
use crate::{
    Error, Location, Program, Value,
    ast::{Module, Rule, RuleKind},
    index::Indexes,
    ir::{Definition, Group, GroupId, Shape, Site, Test},
};

/// What the passes find, across all rules.
#[derive(Default)]
struct Findings {
    sites: BTreeMap<Location, Site>,
    locations: Vec<Location>,
    coverable: Vec<Site>,
    errors: Vec<Error>,
    /// The groups that the rule being compiled uses, and where.
    uses: Vec<(GroupId, Site)>,
    searched: Vec<Vec<Value>>,
}

impl Findings {
    fn site(&mut self, file: usize, line: u32) -> Site {
        let location = Location { file, line };
        *self.sites.entry(location).or_insert_with(|| {
            self.locations.push(location);
            self.locations.len() - 1
        })
    }

    fn refuse(&mut self, site: Site, message: String) {
        self.errors.push(self.locations[site].error(message));
    }
}

pub struct Compiled {
    pub program: Program,
    /// The groups, each after those that it uses.
    pub order: Vec<GroupId>,
    /// The constant paths in `data` that follow an `in`.
    pub searched: Vec<Vec<Value>>,
}

pub fn compile(modules: &[Module], data: Value) -> Result<Compiled, Vec<Error>> {
    let mut findings = Findings::default();
    let (mut outline, placed) = Outline::new(modules, &data, &mut findings);
    let mut uses = vec![Vec::new(); outline.groups.len()];
    for (module, rule, id) in placed {
        let definition = define(module, rule, &outline, &mut findings);
        uses[id].append(&mut findings.uses);
        let group = &mut outline.groups[id];
        if !rule.is_default {
            group.definitions.push(definition);
        } else if group.default.replace(definition).is_some() {
            let site = findings.site(module.file, rule.line);
            findings.refuse(site, format!("`{}` already has a default", group.name));
        }
    }
    let Outline { tree, mut groups, .. } = outline;
    let order = recursion::order(&groups, &uses, &mut findings);
    let Findings { locations, coverable, mut errors, searched, .. } = findings;
    if !errors.is_empty() {
        errors.sort();
        errors.dedup();
        return Err(errors);
    }
    for group in &mut groups {
        group.has_one_value = has_one_value(group);
    }
    let constants = groups.iter().map(|_| None).collect();
    let indexes = Indexes::default();
    let program = Program { data, tree, groups, constants, indexes, locations, coverable };
    Ok(Compiled { program, order, searched })
}

fn define(module: &Module, rule: &Rule, outline: &Outline, findings: &mut Findings) -> Definition {
    let test = test(rule);
    let mut branches = Vec::with_capacity(rule.branches.len());
    for branch in &rule.branches {
        let errors = findings.errors.len();
        let resolved = Resolver::new(module, outline, findings).branch(rule, branch);
        // What could not be resolved would be reported again as unsafe.
        if findings.errors.len() == errors {
            branches.push(Planner::branch(resolved, test.is_some(), module, outline, findings));
        }
    }
    let site = findings.site(module.file, rule.line);
    Definition { site, is_member: matches!(rule.kind, RuleKind::Contains), test, branches }
}

fn test(rule: &Rule) -> Option<Test> {
    if rule.is_default || matches!(rule.kind, RuleKind::Function(_)) {
        return None;
    }
    let keys = rule.path.iter().map_while(|key| key.as_constant()?.as_str());
    [rule.name.as_str()].into_iter().chain(keys).find_map(|name| match name {
        _ if name.starts_with("test_") => Some(Test::Run),
        _ if name.starts_with("todo_test_") => Some(Test::Skip),
        _ => None,
    })
}

fn has_one_value(group: &Group) -> bool {
    let branches = group.definitions.iter().flat_map(|definition| &definition.branches);
    let mut values = branches.map(|branch| branch.head[0].as_constant());
    matches!(group.shape, Shape::Single | Shape::Function(_))
        && values.next().is_some_and(|first| first.is_some() && values.all(|value| value == first))
}

/// The end of a message about a name that does not exist.
fn suggestion<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> String {
    let nearest = lockgate_yaml::nearest(name, known.into_iter().filter(|known| *known != name));
    nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default()
}
