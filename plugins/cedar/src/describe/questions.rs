//! request.yaml's questions against the tools.

use std::collections::BTreeSet;

use lockgate_policy::{
    Description,
    description::{Named, Read},
};

use super::Tool;
use crate::{
    project::Project,
    questions::{Kind, Question},
    source::{listed, suggestion},
};

pub fn describe(project: &Project, tools: &[Tool<'_>], description: &mut Description) {
    for question in &project.mapping.questions {
        let location = project.mapping.location(question.line);
        let named = |name: String| Named { name, location: location.clone() };
        description.problems.extend(unknown_arguments(question, tools).into_iter().map(named));
        match &question.kind {
            Kind::History(query) => {
                description.tools.extend(query.tools.iter().cloned().map(named));
                // A path may go on through a list, which a description would have to spell out.
                description.reads.extend(query.arguments.keys().map(|path| Read {
                    tools: query.tools.clone(),
                    path: path.split('.').take(1).map(Into::into).collect(),
                    location: location.clone(),
                    ..Read::default()
                }));
            }
            Kind::Origins { from, .. } => {
                description.tools.extend(from.iter().map(|source| named(tool_of(source, tools))));
            }
            Kind::Lookup { .. } | Kind::Private => {}
        }
    }
}

/// Those that none of the tools has whose policies read the answer.
fn unknown_arguments(question: &Question, tools: &[Tool<'_>]) -> Vec<String> {
    let is_asked = |tool: &&Tool<'_>| {
        let phases = [&tool.plan.wanted, &tool.plan.wanted_of_result];
        phases.iter().any(|wanted| wanted.has(&[question.part, &question.name]))
    };
    let asked: Vec<_> = tools.iter().filter(is_asked).collect();
    let problem = |path: &Vec<String>| {
        let (last, parent) = path.split_last()?;
        let is_unknown = !asked.is_empty() && !asked.iter().any(|tool| tool.arguments.has(path));
        let parents = asked.iter().filter_map(|tool| tool.arguments.at(parent));
        let known: BTreeSet<_> = parents.flat_map(|shape| shape.names()).collect();
        is_unknown.then(|| {
            let (own, tools) = (question.path(), listed(&super::names(&asked)));
            let (path, advice) = (path.join("."), suggestion(last, known));
            format!("`{own}` is about the argument `{path}`, which is not in {tools}{advice}")
        })
    };
    question.arguments.iter().filter_map(problem).collect()
}

/// Of `TOOL` or `TOOL.FIELD`, where a tool's name may have dots too.
fn tool_of(source: &str, tools: &[Tool<'_>]) -> String {
    let starts = |name: &&str| {
        source.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let known = tools.iter().map(|tool| tool.name).find(starts);
    known.or(source.split('.').next()).unwrap_or(source).into()
}
