//! Checks a call's evidence against the digests in its events.

use lockgate_gate::Digest;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Checked, events::Requested, parse, require};
use crate::Salt;

#[derive(Deserialize)]
struct Evidence<'a> {
    tool: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
    site: Option<&'a RawValue>,
    salt: Salt,
    evaluations: Vec<&'a RawValue>,
    result: Option<&'a RawValue>,
}

/// `inputs_digests` has one item for each evaluation of the call so far.
pub fn check(
    text: &str,
    requested: &Requested,
    inputs_digests: &[Option<Digest>],
    is_final: bool,
) -> Checked {
    let Evidence { tool, arguments, site, salt, evaluations, result } = parse("evidence", text)?;
    require!(result.is_none(), "the evidence has a result, which no event here pins");
    let is_tool = requested.tool.as_ref().map_or_else(
        || requested.tool_digest == Some(salt.digest(&tool)),
        |name| name.as_str() == tool,
    );
    require!(is_tool, "the evidence names another tool");
    require!(
        salt.digest(arguments.get()) == requested.arguments_digest,
        "the evidence's arguments do not have their digest"
    );
    require!(
        site.map(|site| salt.digest(site.get())) == requested.site_digest,
        "the evidence's site does not have its digest"
    );
    require!(
        !is_final || evaluations.len() <= inputs_digests.len(),
        "the evidence has inputs of a pass that never was"
    );
    for (index, digest) in inputs_digests.iter().enumerate() {
        let found = evaluations.get(index).map(|inputs| salt.digest(inputs.get()));
        require!(
            found.is_some() && found == *digest,
            "the evidence's inputs do not have their digest"
        );
    }
    Ok(())
}
