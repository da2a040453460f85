//! From what the analysis found to the description that Lockgate holds against the tools.

use std::collections::BTreeSet;

use lockgate_policy::{
    Description,
    description::{self, Bound, Input, Named, Type},
};
use rego_engine::{Location, Value, json};

use crate::{
    analysis::{Demand, Findings, NameTest, Need, Operator, Path, Read, Step},
    project::Project,
    wording::suggestion,
};

/// Of each of numbers and strings, after those that the policy compares with.
const CONSTANTS_FROM_DATA: usize = 100;
/// A longer number would be rounded on its way to the host.
const DIGITS_MAX: usize = 15;

pub fn description(project: &Project, found: &Findings) -> Description {
    let keys = found.tool_keys.iter().filter(|(name, _)| !found.written_keys.contains(name));
    let named = |(name, at): &(String, Location)| Named {
        name: name.clone(),
        location: written_at(project, name, *at),
    };
    let tools: BTreeSet<_> = found.tools.iter().chain(keys).map(named).collect();
    let earlier = found.earlier_arguments.iter().map(|(at, tools, name)| description::Read {
        tools: tools.clone(),
        path: vec![name.clone()],
        location: project.location(*at),
        ..description::Read::default()
    });
    Description {
        tools: tools.into_iter().collect(),
        reads: reads(project, found).into_iter().chain(earlier).collect(),
        inputs: inputs(project, found),
        zones: found.zones.iter().map(named).collect(),
        constants: constants(project, found),
        ..Description::default()
    }
}

/// The tests that the name of none of `tools` passes.
pub fn problems(project: &Project, tests: &BTreeSet<NameTest>, tools: &str) -> Vec<Named> {
    let tools = Some(tools).filter(|_| !tests.is_empty()).and_then(|tools| json::parse(tools).ok());
    let tools = tools.as_ref().and_then(Value::as_array).unwrap_or_default();
    let names: Vec<_> = tools.iter().filter_map(|tool| tool.field("name")?.as_str()).collect();
    let fails =
        |test: &&NameTest| !names.is_empty() && !names.iter().any(|name| test.may_pass(name));
    let problem = |test: &NameTest| {
        let advice = suggestion(test.pattern(), names.iter().copied());
        let name = format!("no tool's name matches `{}`; {advice}", test.pattern());
        Named { name, location: project.location(test.at) }
    };
    tests.iter().filter(fails).map(problem).collect()
}

pub fn branches(project: &Project, lines: &[Location]) -> Vec<Named> {
    let texts: Vec<Vec<_>> =
        project.sources.iter().map(|source| source.text.lines().collect()).collect();
    let named = |at: &Location| {
        let text = texts[at.file].get((at.line as usize).saturating_sub(1)).unwrap_or(&"");
        Named { name: format!("{:.80}", text.trim()), location: project.location(*at) }
    };
    lines.iter().map(named).collect()
}

/// A name that a constant or data holds is best mended where it is written.
fn written_at(project: &Project, name: &str, used: Location) -> description::Location {
    let name = name.trim_end_matches('*');
    let quoted = format!("\"{name}");
    let is_name = |letter: char| letter.is_alphanumeric() || "_-./".contains(letter);
    let has_name =
        |file: usize, line: &str| match project.modules.iter().any(|module| module.file == file) {
            true => line.split(&quoted).skip(1).any(|rest| !rest.starts_with(is_name)),
            false => line.split(|letter| !is_name(letter)).any(|word| word == name),
        };
    let in_file = |file: usize, skipped: usize| {
        let text = &project.sources.get(file).filter(|_| !project.is_test(file))?.text;
        let mut lines = (1..).zip(text.lines()).skip(skipped);
        let (line, _) = lines.find(|(_, line)| line.contains(name) && has_name(file, line))?;
        Some(Location { file, line })
    };
    let own = in_file(used.file, (used.line as usize).saturating_sub(1)).filter(|at| *at == used);
    let mut files = std::iter::once(used.file).chain(0..project.sources.len());
    project.location(own.or_else(|| files.find_map(|file| in_file(file, 0))).unwrap_or(used))
}

fn reads(project: &Project, found: &Findings) -> Vec<description::Read> {
    let is_named_argument =
        |read: &&Read| read.of.path.starts_with(&["arguments"]) && read.of.path.key(1).is_some();
    let mut all: Vec<Read> = found.reads.iter().filter(is_named_argument).cloned().collect();
    let is_within = |read: &Read, whole: &Path| read.of.path.0.starts_with(&whole.0);
    all.retain(|read| {
        !found.polymorphic.iter().any(|whole| is_within(read, whole) && read.of.path != *whole)
    });
    all.retain(|read| match read.of.demand.need {
        Need::None => true,
        Need::Operand => false,
        // Another rule may deal with the call that leaves it out.
        Need::Required => {
            let mut handled = found.tested_bare.iter().chain(&found.alternatives);
            !handled.any(|whole| is_within(read, whole))
        }
    });
    for read in &mut all {
        if !read.is_required && found.alternatives.iter().any(|whole| is_within(read, whole)) {
            read.tools = None;
        }
        let of = &mut read.of;
        // The policy tests for that type somewhere, so it does not rely on the schema for it.
        let is_tested = |kind: &Type| found.type_tests.contains(&(of.path.clone(), *kind));
        let takes_one_or_many = found.polymorphic.contains(&of.path)
            && [Type::Array, Type::Object, Type::String].iter().any(is_tested);
        if takes_one_or_many || of.demand.types.iter().any(is_tested) {
            of.demand = Demand::default();
        }
    }
    all.sort();
    all.dedup();
    let lines = all.chunk_by(|one, next| one.of.at == next.of.at);
    let kept = lines.flat_map(|line| {
        line.iter().filter(|read| !line.iter().any(|other| says_more(other, read)))
    });
    kept.map(|read| described(project, read)).collect()
}

/// Whether whatever is wrong with `read` would also be reported for `other`, on the same line.
fn says_more(other: &Read, read: &Read) -> bool {
    let is_narrower = match (&other.tools, &read.tools) {
        (Some(narrow), Some(wide)) => narrow == wide || (narrow.is_subset(wide) && !read.in_each),
        (_, wide) => wide.is_none(),
    };
    let is_bare = read.of.demand == Demand::default();
    let covers = other.of == read.of || (is_bare && other.of.path.0.starts_with(&read.of.path.0));
    other != read && is_narrower && covers && other.in_each >= read.in_each
}

fn described(project: &Project, read: &Read) -> description::Read {
    let Demand { types, equals, bound, hint, need } = read.of.demand.clone();
    let key = |step: &Step| match step {
        Step::Key(key) => key.clone(),
        Step::Index(index) => index.to_string(),
        Step::Item(_) => "*".into(),
    };
    let bound = bound.and_then(|(operator, limit)| {
        let limit = limit.as_number()?.to_plain_string();
        match operator {
            Operator::Less => Some(Bound::Below(limit)),
            Operator::AtMost => Some(Bound::AtMost(limit)),
            Operator::Greater => Some(Bound::Above(limit)),
            Operator::AtLeast => Some(Bound::AtLeast(limit)),
            Operator::Equal | Operator::NotEqual => None,
        }
    });
    description::Read {
        tools: read.tools.iter().flatten().cloned().collect(),
        in_each: read.in_each,
        path: read.of.path.0[1..].iter().map(key).collect(),
        types,
        equals: equals.iter().filter_map(scalar).collect(),
        bounds: bound.into_iter().collect(),
        must_be_required: need == Need::Required,
        hint,
        location: project.location(read.of.at),
    }
}

fn inputs(project: &Project, found: &Findings) -> Vec<Input> {
    let tests_for_agent = tests_for_agent(found);
    let input = |read: &Read| {
        let path = &read.of.path;
        let name = match (path.key(0)?, path.key(1)?, path.key(2)) {
            ("facts", list @ ("commands" | "paths" | "urls"), _) if path.0.len() == 2 => {
                format!("facts.{list}")
            }
            ("context", "permissions", None) if !tests_for_agent => "permissions".into(),
            ("context", "attributes", Some(name)) if !found.optional.contains(path) => {
                format!("attributes.{name}")
            }
            _ => return None,
        };
        Some((read.of.at, name, read.tools.clone()))
    };
    let inputs: BTreeSet<_> = found.reads.iter().filter_map(input).collect();
    let described = |(at, name, tools): (_, _, Option<BTreeSet<String>>)| Input {
        name,
        tools: tools.into_iter().flatten().collect(),
        location: project.location(at),
    };
    inputs.into_iter().map(described).collect()
}

fn tests_for_agent(found: &Findings) -> bool {
    found.reads.iter().any(|read| read.of.path.is(&["context", "has_agent"]))
}

fn constants(project: &Project, found: &Findings) -> Vec<serde_json::Value> {
    let (mut numbers, mut strings) = (BTreeSet::new(), BTreeSet::new());
    // Breadth first, so that one long list does not crowd out the limits beside it.
    let mut pending = std::collections::VecDeque::from([&project.data]);
    while let Some(value) = pending.pop_front() {
        match value {
            Value::Number(_) if numbers.len() < CONSTANTS_FROM_DATA => drop(numbers.insert(value)),
            Value::String(_) if strings.len() < CONSTANTS_FROM_DATA => drop(strings.insert(value)),
            Value::Array(items) => pending.extend(items.iter().take(CONSTANTS_FROM_DATA / 4)),
            Value::Object(entries) => pending.extend(entries.values().take(CONSTANTS_FROM_DATA)),
            _ => {}
        }
    }
    let from_data =
        numbers.into_iter().chain(strings).filter(|value| !found.constants.contains(value));
    found.constants.iter().chain(from_data).filter_map(scalar).collect()
}

fn scalar(value: &Value) -> Option<serde_json::Value> {
    let text = json::to_string(value);
    let is_exact = match value {
        Value::Number(number) => number.as_i64().is_some() || text.len() <= DIGITS_MAX,
        Value::Bool(_) | Value::String(_) => true,
        _ => false,
    };
    is_exact.then(|| serde_json::from_str(&text).ok())?
}
