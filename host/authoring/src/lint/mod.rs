//! Checks what a policy says that it reads against the tools whose calls it will evaluate.

mod budget;
mod range;
mod reads;
mod schema;
#[cfg(test)]
mod tests;
mod tools;

use std::collections::{BTreeMap, BTreeSet};

use lockgate_engine::zones;
use lockgate_gate::ToolSet;
use lockgate_policy::description::{Description, Input, Location};
use lockgate_yaml::{is_slip, nearest};

use self::{budget::STEPS_MAX, tools::Tools};

/// Each mistake costs a search for a suggestion, and nobody reads more than this many.
const MISTAKES_MAX: usize = 50;
const NAMES_SHOWN_MAX: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mistake {
    pub location: Location,
    pub message: String,
}

impl Mistake {
    /// A mistake that belongs to no line.
    pub fn anywhere(message: String) -> Self {
        Self { location: Location::default(), message }
    }
}

/// What is wrong whatever the tools are.
pub fn unknown_zones(description: &Description) -> Vec<Mistake> {
    let unknown = description.zones.iter().filter(|zone| !zones::exists(&zone.name));
    collect(unknown.map(|zone| {
        let names = zones::names();
        let city = format!("/{}", zone.name.replace(' ', "_")).to_lowercase();
        let by_city =
            names.iter().map(String::as_str).find(|name| name.to_lowercase().ends_with(&city));
        let advice = match by_city.or_else(|| nearest(&zone.name, names.iter().map(String::as_str)))
        {
            Some(name) => format!("did you mean `{name}`?"),
            None => "expected a name such as `Europe/Berlin`".into(),
        };
        (&zone.location, format!("there is no time zone `{:.64}`; {advice}", zone.name))
    }))
}

/// What the policy names that these tools lack, and the tests that their arguments cannot pass.
pub fn mistakes(description: &Description, tools: &ToolSet) -> Vec<Mistake> {
    let tools = Tools::new(tools);
    let named = description.tools.iter().take_while(|_| !tools.budget.is_spent());
    let named = named.filter_map(|tool| Some((&tool.location, tools.lacks(&tool.name)?)));
    let reads = description.reads.iter().take_while(|_| !tools.budget.is_spent());
    let reads = reads.filter_map(|read| Some((&read.location, reads::mistake(read, &tools)?)));
    let facts = description.inputs.iter().take_while(|_| !tools.budget.is_spent());
    let facts = facts.filter_map(|input| Some((&input.location, tools.lack_facts(input)?)));
    let own = description.problems.iter().map(|problem| (&problem.location, problem.name.clone()));
    let mut found = collect(named.chain(reads).chain(facts).chain(own));
    if tools.budget.is_spent() {
        found.push(Mistake::anywhere(format!(
            "checking it against the tools is past the limit of {STEPS_MAX} steps; have each rule \
             name the tools that it is about"
        )));
    }
    found
}

/// What is probably a mistake, but may be meant, and so refuses no bundle.
pub fn doubts(description: &Description, tools: &ToolSet) -> Vec<Mistake> {
    let tools = Tools::new(tools);
    let reads = description.reads.iter().take_while(|_| !tools.budget.is_spent());
    collect(reads.filter_map(|read| Some((&read.location, reads::doubt(read, &tools)?))))
}

/// What the policy reads of a run, and this one lacks.
pub fn missing_inputs(
    inputs: &[Input],
    has_agent: bool,
    attributes: &BTreeMap<String, String>,
) -> Vec<Mistake> {
    let missing = |input: &Input| match input.name.strip_prefix("attributes.") {
        Some(name) if !attributes.contains_key(name) => {
            let slip = attributes.keys().find(|known| is_slip(name, known));
            let advice = slip.map(|known| format!("; did you mean `{known}`?")).unwrap_or_default();
            Some(format!("the run has no attribute `{name:.64}`{advice}"))
        }
        None if input.name == "permissions" && !has_agent => Some(
            "this reads the run's permissions or marks, but the run has no agent to keep track of \
             them, so a call that depends on them is not allowed"
                .into(),
        ),
        _ => None,
    };
    collect(inputs.iter().filter_map(|input| Some((&input.location, missing(input)?))))
}

/// Sorts the mistakes by their location, and drops repeats.
fn collect<'a>(found: impl Iterator<Item = (&'a Location, String)>) -> Vec<Mistake> {
    let found = found.map(|(location, message)| Mistake { location: location.clone(), message });
    found.take(MISTAKES_MAX).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The likeliest of the known names, or else all of them.
fn advice(name: &str, known: &BTreeSet<&str>) -> String {
    let slip = known.iter().copied().find(|known| is_slip(name, known));
    match slip.or_else(|| nearest(name, known.iter().copied())) {
        Some(likely) => format!("did you mean `{likely}`?"),
        None if known.is_empty() => "there are none".into(),
        None => format!("expected one of: {}", listed(known.iter().copied())),
    }
}

fn listed<T: ToString>(names: impl ExactSizeIterator<Item = T>) -> String {
    let more = if names.len() > NAMES_SHOWN_MAX { ", …" } else { "" };
    let shown: Vec<_> = names.take(NAMES_SHOWN_MAX).map(|name| name.to_string()).collect();
    shown.join(", ") + more
}
