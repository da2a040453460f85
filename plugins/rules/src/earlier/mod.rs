//! The condition `earlier`: what a rule asks of the run's earlier calls.

mod search;

use lockgate_policy::Outcome::{self, Allowed, Asked, Denied, Failed, Succeeded};

use crate::{
    lint,
    logic::{Always, Match, Maybe, Never},
    spelling,
    tools::Tools,
    value::{Operand, Test, Tests, read_path},
    yaml::{Node, Read},
};

pub const KEYS: [&str; 7] = ["tool", "outcome", "same", "arguments", "result", "within", "count"];
pub const OUTCOMES: [&str; 5] = ["denied", "asked", "allowed", "succeeded", "failed"];

pub struct Earlier {
    pub tools: Option<Tools>,
    pub same: Vec<Same>,
    pub arguments: Option<Tests>,
    pub result: Option<Tests>,
    within_seconds: Option<u64>,
    /// Without one, at least one call must match.
    pub count: Option<Test>,
    searches: Vec<Search>,
    /// All of it but `count`, as JSON. Two conditions that agree on this count the same calls.
    pub identity: String,
}

/// A value of the earlier call that must equal an argument of this one.
pub struct Same {
    pub is_in_result: bool,
    pub earlier_path: String,
    pub own_path: String,
    pub line: usize,
}

/// The calls with some outcomes, which one query finds.
struct Search {
    outcomes: Vec<Outcome>,
    /// Otherwise a call that passes every test is still in doubt.
    is_sure: bool,
    reads_results: bool,
}

impl Earlier {
    pub fn read(node: &Node) -> Read<Self> {
        if !node.is_map() {
            return Err(node.expected("a mapping, such as `{tool: find_order}`"));
        }
        let fields = node.fields(&KEYS)?;
        let same = fields.get("same", Same::read_all)?.unwrap_or_default();
        let result = fields.get("result", Tests::read_for_result)?;
        let reads_results = result.is_some() || same.iter().any(|same| same.is_in_result);
        let outcomes = fields.get("outcome", |node| read_outcomes(node, reads_results))?;
        let mut identity = node.json()?;
        if let Some(keys) = identity.as_object_mut() {
            keys.remove("count");
        }
        Ok(Self {
            tools: fields.get("tool", Tools::read)?,
            same,
            arguments: fields.get("arguments", |node| Tests::read(node, Operand::Argument))?,
            result,
            within_seconds: fields.get("within", spelling::read_duration)?,
            count: fields.get("count", read_count)?,
            searches: searches(outcomes, reads_results),
            identity: identity.to_string(),
        })
    }

    /// Whether the number of matching calls passes, if all that is known is its least and its most.
    fn count_passes(&self, least: u32, most: u32) -> Match {
        match &self.count {
            Some(test) => lint::passes_between(test, least, most),
            None if least > 0 => Always,
            None if most > 0 => Maybe,
            None => Never,
        }
    }
}

impl Same {
    /// A path, or a list of them, is the same in both calls.
    fn read_all(node: &Node) -> Read<Vec<Self>> {
        if !node.is_map() {
            return node.each(|path| Self::read(path, path));
        }
        node.entries()?.iter().map(|(earlier, own)| Self::read(earlier, own)).collect()
    }

    fn read(earlier: &Node, own: &Node) -> Read<Self> {
        let path = read_path(earlier)?;
        let in_result = path.strip_prefix("result.");
        Ok(Self {
            is_in_result: in_result.is_some(),
            earlier_path: in_result.unwrap_or(&path).into(),
            own_path: read_path(own)?,
            line: earlier.line(),
        })
    }
}

/// A call that has no result yet may turn out either way. One that failed may have had its effect,
/// and yet proves nothing. So each is in doubt, unless the rule says what it makes of it.
fn searches(outcomes: Option<Vec<Outcome>>, reads_results: bool) -> Vec<Search> {
    let (mut sure, mut doubtful) = match outcomes {
        Some(outcomes) => (outcomes, Vec::new()),
        None => (vec![Succeeded], vec![Failed]),
    };
    let mut without_result = Vec::new();
    if reads_results {
        sure.retain(|outcome| *outcome != Allowed);
        without_result.push(Allowed);
    } else if has_result(&sure) && !sure.contains(&Allowed) {
        doubtful.push(Allowed);
    }
    let searches = [
        Search { outcomes: sure, is_sure: true, reads_results },
        Search { outcomes: doubtful, is_sure: false, reads_results },
        Search { outcomes: without_result, is_sure: false, reads_results: false },
    ];
    searches.into_iter().filter(|search| !search.outcomes.is_empty()).collect()
}

fn has_result(outcomes: &[Outcome]) -> bool {
    outcomes.contains(&Succeeded) || outcomes.contains(&Failed)
}

fn read_outcomes(node: &Node, reads_results: bool) -> Read<Vec<Outcome>> {
    let outcomes = node.each(|item| {
        Ok(match item.one_of("outcome", &OUTCOMES)? {
            "denied" => Denied,
            "asked" => Asked,
            "allowed" => Allowed,
            "succeeded" => Succeeded,
            _ => Failed,
        })
    })?;
    if reads_results && (outcomes.contains(&Denied) || outcomes.contains(&Asked)) {
        return Err(node.error("a call that is `denied` or `asked` has no result to test"));
    }
    if outcomes.contains(&Allowed) && !has_result(&outcomes) {
        return Err(node.error(
            "a call is `allowed` only until it has a result: for every call that was let through, \
             write [allowed, succeeded, failed]",
        ));
    }
    Ok(outcomes)
}

fn read_count(node: &Node) -> Read<Test> {
    let test = Test::read(node, Operand::Total)?;
    if !lint::passes_some_count(&test) {
        return Err(node.error("this `count` can never hold: it is a whole number from 0"));
    }
    if lint::passes_between(&test, 0, u32::MAX) == Always {
        return Err(node.error("this `count` always holds, so `earlier` would test nothing"));
    }
    Ok(test)
}
