//! What the rules name and read, which the host holds against the tools.

mod contract;
mod history;
mod reads;

use std::collections::BTreeSet;

use lockgate_policy::{
    Description,
    description::{Input, Location, Named, Type},
};

use self::{
    contract::{Contract, Selection},
    reads::Stance,
};
use crate::{
    Rules,
    clock::Zone,
    conditions::Conditions,
    counters::Definition,
    lint,
    literal::Literal,
    rule::Kind,
    tools::Tools,
    value::{CheckKind, Test},
};

struct Describer<'a> {
    rules: &'a Rules,
    contract: &'a Contract,
    description: Description,
    constants: BTreeSet<Literal>,
}

/// Where some conditions stand.
#[derive(Clone, Copy)]
struct Position {
    kind: Kind,
    is_exception: bool,
    /// The rule says for itself what a run with no agent gets.
    tests_agent: bool,
}

pub fn describe(rules: &Rules, tools: &str) -> Description {
    let contract = &Contract::read(tools);
    let mut describer = Describer {
        rules,
        contract,
        description: Description::default(),
        constants: BTreeSet::new(),
    };
    rules.zone.iter().for_each(|zone| describer.zone(zone));
    rules.counters.iter().for_each(|counter| describer.counter(counter));
    let needs_agent = rules
        .rules
        .iter()
        .any(|rule| rule.answer.kind == Kind::Deny && rule.conditions.agent == Some(false));
    for rule in &rules.rules {
        let tests_agent = needs_agent || rule.conditions.any(&|own| own.agent.is_some());
        let position = Position { kind: rule.answer.kind, is_exception: false, tests_agent };
        describer.conditions(&rule.conditions, &Selection::Any, position);
        describer.description.branches.push(named(rule.answer.code, rule.conditions.line));
    }
    rules.results.iter().for_each(|rule| describer.result_rule(rule));
    rules.all_conditions().for_each(|conditions| describer.declarations(conditions));
    let Describer { mut description, constants, .. } = describer;
    // No case could reach a default that is only there for tools to come.
    if !contract.plain_tools().is_some_and(|tools| lint::decide_every_call(rules, &tools)) {
        description.branches.push(named("default", rules.default_line));
    }
    description.constants = constants.iter().map(Literal::to_json).collect();
    description
}

fn location(line: usize) -> Location {
    Location { file: String::new(), line }
}

fn named(name: impl Into<String>, line: usize) -> Named {
    Named { name: name.into(), location: location(line) }
}

impl<'a> Describer<'a> {
    fn zone(&mut self, zone: &Zone) {
        let zone = named(&*zone.name, zone.line);
        if !self.description.zones.contains(&zone) {
            self.description.zones.push(zone);
        }
    }

    fn counter(&mut self, counter: &'a Definition) {
        counter.zone.iter().for_each(|zone| self.zone(zone));
        let mut selection = Selection::Any;
        if let Some(tools) = &counter.tools {
            self.tools(tools);
            selection = self.contract.select(&selection, tools);
        }
        let by = counter.by.iter().map(|by| (by, None));
        for (argument, wanted) in by.chain(counter.add.iter().map(|add| (add, Some(Type::Number))))
        {
            self.counted_argument(argument, wanted, &selection, None);
        }
    }

    fn tools(&mut self, tools: &Tools) {
        let Description { tools: names, problems, .. } = &mut self.description;
        match tools {
            Tools::Named(own) => {
                let own = own.iter().filter(|(name, _)| name != "*");
                names.extend(own.map(|(name, line)| named(name, *line)));
            }
            Tools::Passing(test) => test.visit(&mut |check| match &check.kind {
                CheckKind::OneOf(_) => names.extend(
                    check
                        .node
                        .items()
                        .iter()
                        .map(|own| named(own.text().unwrap_or(""), own.line())),
                ),
                CheckKind::Text(..) | CheckKind::Matches(_)
                    if !self.contract.has_passing(check) =>
                {
                    let (key, text) = (check.key, check.node.text().unwrap_or(""));
                    let mut problem = format!("no tool's name passes `{key}: {text}`");
                    if let Some(nearest) = crate::yaml::nearest(text, self.contract.names()) {
                        problem += &format!("; did you mean it to pick `{nearest}`?");
                    }
                    problems.push(named(problem, check.node.line()));
                }
                _ => {}
            }),
        }
    }

    /// Returns the tools that they are about.
    fn conditions(
        &mut self,
        conditions: &'a Conditions,
        around: &Selection<'a>,
        position: Position,
    ) -> Selection<'a> {
        let mut selection = around.clone();
        for tools in &conditions.tools {
            if conditions.names_tool {
                self.tools(tools);
            }
            selection = self.contract.select(&selection, tools);
        }
        let is_implied = !conditions.names_tool && !conditions.tools.is_empty();
        let stance = Stance {
            is_negated: false,
            is_exception: position.is_exception,
            in_each: position.kind != Kind::Allow && !position.is_exception && !is_implied,
            is_implied,
        };
        for (path, test) in conditions.arguments.iter().flat_map(|tests| &tests.0) {
            self.argument(self.contract.keys_of(path), test, &selection, stance);
        }
        for (index, _) in &conditions.counters {
            self.borrowed_counter(&self.rules.counters[*index], conditions, &selection);
        }
        conditions.earlier.iter().for_each(|earlier| self.earlier(earlier, &selection, stance));
        conditions.result.iter().for_each(|tests| self.result_tests(tests, &selection));
        let by_name = [&conditions.arguments, &conditions.attributes].into_iter().flatten();
        let tests = by_name.flat_map(|tests| &tests.0).map(|(_, test)| test);
        tests
            .chain(conditions.counters.iter().map(|(_, test)| test))
            .for_each(|test| self.constants(test));
        conditions.clock.iter().for_each(|clock| self.zone(&clock.zone));
        self.inputs(conditions, &selection, position);
        if is_implied {
            self.implied_tools(conditions, &selection);
        }
        for exception in conditions.unless.iter() {
            self.conditions(exception, &selection, Position { is_exception: true, ..position });
        }
        selection
    }

    fn constants(&mut self, test: &Test) {
        test.visit(&mut |check| match &check.kind {
            CheckKind::OneOf(literals) => self.constants.extend(
                literals
                    .iter()
                    .filter(|own| matches!(own, Literal::Number(_) | Literal::Text(_)))
                    .cloned(),
            ),
            CheckKind::Compare(bound, _) => self.constants.extend([Literal::Number(bound.clone())]),
            CheckKind::Text(part, _) => {
                self.constants.extend([Literal::Text(part.as_str().into())])
            }
            _ => {}
        });
    }

    fn inputs(&mut self, conditions: &Conditions, selection: &Selection<'_>, position: Position) {
        let Some(tools) = selection.names() else { return };
        let mut input = |name: String, line| {
            self.description.inputs.push(Input {
                name,
                tools: tools.clone(),
                location: location(line),
            });
        };
        for (name, test) in conditions.attributes.iter().flat_map(|tests| &tests.0) {
            let mut tests_presence = false;
            test.visit(&mut |check| tests_presence |= check.key == "exists");
            if !tests_presence {
                input(format!("attributes.{name}"), test.line);
            }
        }
        if conditions.permissions.is_some() && !position.tests_agent {
            input("permissions".into(), conditions.line);
        }
        let Conditions { commands, paths, hosts, .. } = conditions;
        let (commands, paths, hosts) = (commands.is_some(), paths.is_some(), hosts.is_some());
        // An allow needs the call to have commands if it lists them, and otherwise either other kind.
        let needs_each = position.kind != Kind::Allow;
        for (name, is_needed) in [
            ("facts.commands", commands),
            ("facts.paths", paths && (needs_each || !(commands || hosts))),
            ("facts.urls", hosts && (needs_each || !(commands || paths))),
        ] {
            if is_needed && !position.is_exception {
                input(name.into(), conditions.line);
            }
        }
    }

    /// A rule with no `tool` that picks calls by their kind may have been meant for other tools.
    fn implied_tools(&mut self, conditions: &Conditions, selection: &Selection<'_>) {
        let Some(counted) = selection.names() else { return };
        let required = conditions.permissions.as_ref().and_then(|tests| tests.names("requires"));
        let fits = |tool: &str| {
            required.is_none_or(|required| self.contract.requires_any(tool, required))
                && (conditions.effects.is_none() || self.contract.touches(tool))
        };
        if !counted.iter().any(|tool| fits(tool))
            && let Some(other) = self.contract.names().find(|tool| fits(tool))
        {
            let problem = format!(
                "with no `tool`, a rule is about the calls that its counters count, and none of those \
                 can meet its other conditions; for a tool such as `{other}`, name it, or write `tool: '*'`"
            );
            self.description.problems.push(named(problem, conditions.line));
        }
    }
}
