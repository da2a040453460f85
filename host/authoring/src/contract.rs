//! Validates a bundle's policies against its contract, `tools.json`, and formats warnings about
//! them.

use lockgate_api::{Error, PolicyWarning, Result};
use lockgate_engine::{Bundle, CONTRACT_FILE, Engine, LoadedBundle};
use lockgate_gate::{Limits, ToolSet};
use lockgate_policy::description::Location;

use crate::lint::{self, Mistake};

pub(crate) const MESSAGE_CHARACTERS_MAX: usize = 1_000;

/// Fails if the bundle's policies have mistakes. The error lists one on each line.
pub fn refuse_mistakes(
    engine: &Engine,
    bundle: &Bundle,
    loaded: &LoadedBundle,
    limits: &Limits,
) -> Result<()> {
    let contract = bundle.contract().map(|text| parse(text, limits)).transpose();
    let contract = contract.map_err(|problem| {
        Error::Invalid(format!("{}{problem}", bundle.show_file(CONTRACT_FILE)).into())
    })?;
    let described = engine.describe(loaded, contract.as_ref().map_or("[]", ToolSet::canonical));
    let mut lines = Vec::new();
    for (policy, description) in
        described.map_err(|error| Error::Invalid(error.to_string().into()))?
    {
        let description = description.unwrap_or_default();
        let against_tools = contract.iter().flat_map(|tools| lint::mistakes(&description, tools));
        for Mistake { location, message } in
            lint::unknown_zones(&description).into_iter().chain(against_tools)
        {
            let location = bundle.show_location(&policy, &location);
            lines.push(format!("{location:.300}: {message:.MESSAGE_CHARACTERS_MAX$}"));
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(Error::Invalid(lines.join("\n").into())) }
}

/// Formats a warning with its location. Given the bundle as it was read, the location is a path
/// that its author knows.
pub fn show_warning(warning: &PolicyWarning, read: Option<&Bundle>) -> String {
    let PolicyWarning { bundle, message, .. } = warning;
    let location = Location {
        file: warning.file.clone().unwrap_or_default(),
        line: warning.line.unwrap_or(0),
    };
    match (&warning.policy, read.filter(|read| read.manifest().name == *bundle)) {
        (Some(policy), Some(read)) => {
            format!("{}: {message}", read.show_location(policy, &location))
        }
        (Some(policy), None) => {
            let line = warning.line.map(|line| format!(", line {line}")).unwrap_or_default();
            let file = warning.file.as_ref().map(|file| format!(", {file}")).unwrap_or_default();
            format!("policy `{policy}` of bundle `{bundle}`{file}{line}: {message}")
        }
        (None, _) => format!("bundle `{bundle}`: {message}"),
    }
}

/// Parses a contract. An error's text is meant to follow the file's name.
pub(crate) fn parse(contract: &str, limits: &Limits) -> Result<ToolSet, String> {
    let array =
        ToolSet::array_in(contract).map_err(|error| format!(":{}: {error}", error.line()))?;
    // A contract may cover many runs' tools, and so be larger than any run may be.
    ToolSet::parse(array.get(), &limits.for_any_count_of_tools())
        .map_err(|error| format!(": {error}"))
}
