//! Holds one argument that a policy reads against the schemas of the tools that it is read from.

use std::collections::BTreeSet;

use lockgate_gate::Tool;
use lockgate_policy::description::{Read, Type};
use lockgate_yaml::{is_slip, nearest};
use serde_json::Value;

use super::{
    advice, listed,
    range::Range,
    schema::{Schema, type_of},
    tools::Tools,
};

/// Codes as short as those of countries and currencies all look alike, so only the
/// same letters in another case or order count as a slip.
const CODE_BYTES_MAX: usize = 3;

/// Where a path leads in one tool's schema.
struct Reached<'a> {
    /// The schemas at the end of the path. There are none if it leads nowhere.
    schemas: Vec<Schema<'a>>,
    /// The first step that no schema lists, and what stood before it.
    unlisted: Option<Gap<'a>>,
    /// Whether a call may leave out some step of it.
    is_optional: bool,
}

struct Gap<'a> {
    step: usize,
    listed: BTreeSet<&'a str>,
    parent_types: BTreeSet<Type>,
}

/// What to do about a list's values that its argument's `enum` lacks, and that are no evident slip.
#[derive(Clone, Copy)]
enum Spares {
    Passed,
    Told,
}

pub fn mistake(read: &Read, tools: &Tools<'_>) -> Option<String> {
    check(read, tools, Spares::Passed)
}

/// Warns of a read that is allowed, but is probably a mistake.
pub fn doubt(read: &Read, tools: &Tools<'_>) -> Option<String> {
    let spare = || (read.equals.len() > 1).then(|| check(read, tools, Spares::Told))?;
    unlisted(read, tools).or_else(spare).filter(|_| mistake(read, tools).is_none())
}

fn check(read: &Read, tools: &Tools<'_>, spares: Spares) -> Option<String> {
    let reach = |scope: Vec<&Tool>| -> Vec<_> {
        scope.into_iter().map(|tool| Reached::of(&read.path, tools.schema(tool))).collect()
    };
    let groups = match read.tools.as_slice() {
        names @ [_, ..] if read.in_each => names.chunks(1).collect(),
        names => vec![names],
    };
    let mut schemas = Vec::new();
    for names in groups {
        let reached = reach(tools.among(names));
        // An unknown tool has been reported already.
        if reached.is_empty() {
            continue;
        }
        if let Some(gap) = missing(read, &reached) {
            return Some(hinted(read, gap.explain(read, names, tools)));
        }
        if read.must_be_required && reached.iter().any(|one| one.is_optional) {
            let subject = subject(read, names);
            let problem = format!(
                "{subject} is optional, and this rule would pass over a call that leaves it out"
            );
            return Some(hinted(read, problem));
        }
        // A tool that takes any key says nothing of one that another lists.
        let is_listed = reached.iter().any(|one| one.unlisted.is_none());
        let telling = reached
            .into_iter()
            .filter(|one| !is_listed || !read.tools.is_empty() || one.unlisted.is_none());
        let own: Vec<_> = telling.flat_map(|one| one.schemas).collect();
        let can_be = |kind: &Type| own.iter().any(|schema| schema.can_be(*kind));
        if !read.types.is_empty() && !read.types.iter().any(can_be) {
            let (found, wanted) = (types_of(&own), in_words(read.types.iter().copied()));
            return Some(hinted(
                read,
                format!("{} is {found}, but is used as {wanted}", subject(read, names)),
            ));
        }
        schemas.extend(own);
    }
    (!schemas.is_empty())
        .then(|| unequal(read, &schemas, tools, spares).or_else(|| out_of_bounds(read, &schemas)))?
}

/// An argument that is read from any tool and that none lists, though some take keys that they do not list.
fn unlisted(read: &Read, tools: &Tools<'_>) -> Option<String> {
    let key = read.path.first().filter(|_| read.tools.is_empty())?;
    let members: Vec<_> =
        tools.among(&[]).into_iter().map(|tool| tools.schema(tool).member(key)).collect();
    let listed: BTreeSet<_> =
        members.iter().flat_map(|member| member.listed.iter().copied()).collect();
    let is_unlisted = !listed.is_empty()
        && members.iter().all(|member| !member.is_listed)
        && !listed.contains(read.path.join(".").as_str());
    is_unlisted.then(|| {
        format!(
            "no tool lists an argument `{key:.200}`, so this can only match a tool that takes any: \
             name that tool here, or mend the name; {}",
            advice(key, &listed)
        )
    })
}

impl<'a> Reached<'a> {
    fn of(path: &[String], root: Schema<'a>) -> Self {
        let whole = Self::by_steps(path, root);
        // A key may have dots in it, and a policy cannot tell them from those between keys.
        let dotted = || Self::by_steps(&[path.join(".")], root);
        let dotted = (path.len() > 1 && whole.unlisted.is_some()).then(dotted);
        dotted.filter(|dotted| dotted.unlisted.is_none()).unwrap_or(whole)
    }

    fn by_steps(path: &[String], root: Schema<'a>) -> Self {
        let (mut schemas, mut unlisted, mut is_optional) = (vec![root], None, false);
        for (step, key) in path.iter().enumerate() {
            let members: Vec<_> = schemas.iter().map(|schema| schema.member(key)).collect();
            let is_missing = members.iter().all(|member| member.schemas.is_empty());
            let is_listed = members.iter().any(|member| member.is_listed);
            is_optional |=
                members.iter().all(|member| !member.is_required && member.listed.contains(&**key));
            if is_missing || (!is_listed && unlisted.is_none()) {
                unlisted = Some(Gap {
                    step,
                    listed: members
                        .iter()
                        .flat_map(|member| member.listed.iter().copied())
                        .collect(),
                    parent_types: schemas.iter().flat_map(|schema| schema.types()).collect(),
                });
            }
            schemas = members.into_iter().flat_map(|member| member.schemas).collect();
            schemas.sort_by_key(Schema::address);
            schemas.dedup_by_key(|schema| schema.address());
            if schemas.is_empty() {
                break;
            }
        }
        Self { schemas, unlisted, is_optional }
    }
}

/// A path is missing if no tool can have it, or none lists it and one lists a key nearly the same.
fn missing<'a>(read: &Read, reached: &[Reached<'a>]) -> Option<Gap<'a>> {
    let gaps = reached.iter().map(|one| one.unlisted.as_ref()).collect::<Option<Vec<_>>>()?;
    let step = gaps.iter().map(|gap| gap.step).max()?;
    let furthest = || gaps.iter().filter(|gap| gap.step == step);
    let listed: BTreeSet<_> = furthest().flat_map(|gap| gap.listed.iter().copied()).collect();
    let parent_types = furthest().flat_map(|gap| gap.parent_types.iter().copied()).collect();
    let is_missing = reached.iter().all(|one| one.schemas.is_empty())
        || listed.iter().any(|known| is_slip(&read.path[step], known));
    is_missing.then_some(Gap { step, listed, parent_types })
}

impl Gap<'_> {
    fn explain(&self, read: &Read, names: &[String], tools: &Tools<'_>) -> String {
        let (parent, key) = (read.path[..self.step].join("."), &read.path[self.step]);
        let path = read.path[..=self.step].join(".");
        let lack = match names {
            [] => format!("no tool has an argument `{path:.200}`"),
            [name] => format!("`{name}` has no argument `{path:.200}`"),
            _ => format!("none of {} has an argument `{path:.200}`", listed(names.iter())),
        };
        if self.step > 0 && !self.parent_types.contains(&Type::Object) {
            let found = in_words(self.parent_types.iter().copied());
            let advice =
                if self.parent_types.contains(&Type::Array) { "; test its items" } else { "" };
            return format!("{lack}: `{parent}` is {found}{advice}");
        }
        let has_it = |tool: &&Tool| Reached::of(&read.path, tools.schema(tool)).unlisted.is_none();
        let others: Vec<_> =
            tools.among(&[]).into_iter().filter(has_it).map(|tool| &tool.name).collect();
        let elsewhere = match others[..] {
            [] => String::new(),
            _ => format!(" (it is an argument of {})", listed(others.iter())),
        };
        format!("{lack}{elsewhere}; {}", advice(key, &self.listed))
    }
}

fn is_misspelt(text: &str, choices: &BTreeSet<&str>) -> bool {
    let letters = |code: &str| {
        let mut letters = code.to_ascii_lowercase().into_bytes();
        letters.sort_unstable();
        letters
    };
    match text.len() {
        ..=CODE_BYTES_MAX => choices.iter().any(|choice| letters(choice) == letters(text)),
        _ => nearest(text, choices.iter().copied()).is_some(),
    }
}

fn unequal(
    read: &Read,
    schemas: &[Schema<'_>],
    tools: &Tools<'_>,
    spares: Spares,
) -> Option<String> {
    // An argument that is left out is null to some languages.
    let can_equal =
        |value: &&Value| value.is_null() || schemas.iter().any(|schema| schema.can_equal(value));
    let (possible, impossible): (Vec<_>, Vec<_>) = read.equals.iter().partition(can_equal);
    impossible.first()?;
    let choices: Vec<_> = schemas.iter().flat_map(|schema| schema.choices()).collect();
    let named: BTreeSet<_> = possible.iter().filter_map(|value| value.as_str()).collect();
    let left_out = choices.iter().filter_map(|choice| choice.as_str());
    let left_out: BTreeSet<_> = left_out.filter(|choice| !named.contains(choice)).collect();
    // A list may rightly be wider than an `enum`, as one of sanctioned countries is.
    let is_spare = |text: &str| {
        !named.is_empty() && (!tools.budget.spend(left_out.len()) || !is_misspelt(text, &left_out))
    };
    let is_told = |value: &&Value| match spares {
        Spares::Passed => !value.as_str().is_some_and(is_spare),
        Spares::Told => !left_out.is_empty(),
    };
    let value = impossible.into_iter().find(is_told)?;
    let (subject, shown) = (subject(read, &read.tools), format!("{:.100}", value.to_string()));
    if !schemas.iter().any(|schema| schema.can_be(type_of(value))) {
        return Some(hinted(
            read,
            format!("{subject} is {}, so it is never {shown}", types_of(schemas)),
        ));
    }
    let why = match value.as_str() {
        Some(text) => advice(text, &choices.iter().filter_map(|choice| choice.as_str()).collect()),
        None => allowed(schemas),
    };
    Some(format!("{subject} is never {shown}; {why}"))
}

fn out_of_bounds(read: &Read, schemas: &[Schema<'_>]) -> Option<String> {
    let range = Range::of(&read.bounds);
    if read.bounds.is_empty() || schemas.iter().any(|schema| schema.can_be_within(&range)) {
        return None;
    }
    let subject = subject(read, &read.tools);
    Some(match schemas.iter().any(|schema| schema.can_be(Type::Number)) {
        true => format!("this can never match: {subject} is never {range}; {}", allowed(schemas)),
        false => {
            hinted(read, format!("{subject} is {}, so it is never {range}", types_of(schemas)))
        }
    })
}

/// Why a number is ruled out.
fn allowed(schemas: &[Schema<'_>]) -> String {
    let choices: Vec<_> = schemas.iter().flat_map(|schema| schema.choices()).collect();
    match schemas.iter().find_map(|schema| schema.bounds()) {
        _ if !choices.is_empty() => format!("its schema allows {}", listed(choices.iter())),
        Some(bounds) => format!("its schema allows only what is {bounds}"),
        None => "its schema allows only whole numbers".into(),
    }
}

fn subject(read: &Read, names: &[String]) -> String {
    let path = read.path.join(".");
    match names {
        [name] => format!("`{path:.200}` of `{name}`"),
        _ => format!("`{path:.200}`"),
    }
}

fn hinted(read: &Read, problem: String) -> String {
    read.hint.iter().fold(problem, |problem, hint| format!("{problem}; {hint:.500}"))
}

fn types_of(schemas: &[Schema<'_>]) -> String {
    in_words(schemas.iter().flat_map(|schema| schema.types()))
}

fn in_words(types: impl Iterator<Item = Type>) -> String {
    let word = |kind: Type| match kind {
        Type::Null => "null",
        Type::Boolean => "true or false",
        Type::Integer | Type::Number => "a number",
        Type::String => "text",
        Type::Array => "a list",
        Type::Object => "an object",
    };
    let words: Vec<_> = types.map(word).collect::<BTreeSet<_>>().into_iter().collect();
    if words.is_empty() { "null".into() } else { words.join(" or ") }
}
