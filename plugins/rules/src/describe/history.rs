//! What the rules read of earlier calls and of results, and the declarations that they rely on.

use lockgate_policy::Origin;

use super::{Describer, Position, contract::Selection, named, reads::Stance};
use crate::{
    conditions::Conditions,
    counters::Argument,
    earlier::Earlier,
    origin::Source,
    results::ResultRule,
    rule::Kind,
    tools::name_fits,
    value::{CheckKind, Tests},
    yaml::is_slip,
};

impl<'a> Describer<'a> {
    /// `own_tools` are those of the call that is being evaluated.
    pub(super) fn earlier(
        &mut self,
        earlier: &'a Earlier,
        own_tools: &Selection<'a>,
        stance: Stance,
    ) {
        let mut tools = Selection::Any;
        if let Some(picked) = &earlier.tools {
            self.tools(picked);
            tools = self.contract.select(&tools, picked);
        }
        for same in &earlier.same {
            let argument = |path: &String| Argument { path: path.clone(), line: same.line };
            self.counted_argument(&argument(&same.own_path), None, own_tools, None);
            if same.is_in_result {
                self.result_field(&same.earlier_path, same.line, &tools);
            } else {
                self.counted_argument(&argument(&same.earlier_path), None, &tools, None);
            }
        }
        for (path, test) in earlier.arguments.iter().flat_map(|tests| &tests.0) {
            let stance = Stance { is_implied: false, ..stance };
            self.argument(self.contract.keys_of(path), test, &tools, stance);
        }
        earlier.result.iter().for_each(|tests| self.result_tests(tests, &tools));
    }

    pub(super) fn result_rule(&mut self, rule: &'a ResultRule) {
        let position = Position { kind: Kind::Deny, is_exception: false, tests_agent: false };
        let tools = self.conditions(&rule.conditions, &Selection::Any, position);
        for (path, line) in &rule.fields {
            self.result_field(path, *line, &tools);
        }
        self.description.branches.push(named(rule.code, rule.conditions.line));
    }

    pub(super) fn result_tests(&mut self, tests: &Tests, tools: &Selection<'_>) {
        for (path, test) in &tests.0 {
            self.result_field(path, test.line, tools);
            for check in &test.checks {
                check.visit(&mut |check| {
                    if let CheckKind::Fields(inner) = &check.kind {
                        inner
                            .0
                            .iter()
                            .for_each(|(path, own)| self.result_field(path, own.line, tools));
                    }
                });
            }
        }
    }

    /// An error, or a result's text, may have keys that its schema leaves out. So only a key that is
    /// nearly a listed one is refused.
    fn result_field(&mut self, path: &str, line: usize, tools: &Selection<'_>) {
        let Some(listed) = self.contract.result_keys(tools) else { return };
        for key in path.split('.').filter(|key| !listed.contains(key)) {
            if let Some(meant) = listed.iter().find(|own| is_slip(key, own)) {
                let problem = format!(
                    "the tool's `outputSchema` has no field `{key}`; did you mean `{meant}`?"
                );
                self.description.problems.push(named(problem, line));
            }
        }
    }

    /// Finds the tests of origins and private values that no result could ever bear on.
    pub(super) fn declarations(&mut self, conditions: &Conditions) {
        let contract = self.contract;
        let keeps_private =
            || contract.names().any(|tool| !contract.private_fields(tool).is_empty());
        let trusts = || contract.names().any(|tool| contract.trusts(tool, None));
        let no_private =
            "no value is ever private: no tool has `private_fields` in its `declaration`";
        let mut problems = Vec::new();
        if conditions.any(&|own| own.private.is_some()) && !keeps_private() {
            problems.push(named(no_private, conditions.line));
        }
        conditions.visit_checks(&mut |check| match &check.kind {
            CheckKind::Private(_) if !keeps_private() => {
                problems.push(named(no_private, check.node.line()));
            }
            CheckKind::Origin(test) if !test.sources.is_empty() => {
                test.sources.iter().for_each(|source| self.source(source));
            }
            CheckKind::Origin(test) if test.origins == [Origin::Trusted] && !trusts() => {
                let problem = "no value is ever `trusted`: no tool has `trusted_fields` or \
                               `trusted_output` in its `declaration`";
                problems.push(named(problem, check.node.line()));
            }
            _ => {}
        });
        self.description.problems.extend(problems);
    }

    fn source(&mut self, Source { text, line }: &Source) {
        let contract = self.contract;
        let splits = text.match_indices('.').map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
        let readings: Vec<_> = splits.chain([(text.as_str(), None)]).collect();
        let is_trusted = |(tool, field): &(&str, Option<&str>)| match tool.ends_with('*') {
            true => {
                let mut fitting = contract.names().filter(|name| name_fits(tool, name));
                field.is_none() && fitting.any(|name| contract.trusts(name, None))
            }
            false => contract.trusts(tool, *field),
        };
        if readings.iter().any(is_trusted) {
            return;
        }
        let exists =
            |tool: &str| contract.has(tool) || contract.names().any(|name| name_fits(tool, name));
        let problem = match readings.iter().find(|(tool, _)| exists(tool)) {
            // The host says that there is no such tool, and which may be meant.
            None => return self.description.tools.push(named(readings[0].0, *line)),
            Some((tool, Some(_))) if tool.ends_with('*') => {
                "beside a field, a tool is named in full".into()
            }
            Some((tool, _)) => match &contract.trusted_fields(tool)[..] {
                [] => format!(
                    "`{tool}` has no `trusted_fields` or `trusted_output` in its `declaration`"
                ),
                fields => format!("the `trusted_fields` of `{tool}` are {}", fields.join(", ")),
            },
        };
        let problem = format!("no trusted value ever comes from `{text}`: {problem}");
        self.description.problems.push(named(problem, *line));
    }
}
