//! The work and the checks that a call's constant arguments allow at load.

use super::{Operands, cidr, glob, regex, time};
use crate::Value;

/// For each call in a policy, with those of its arguments that are constants. Compiles patterns, so
/// that no evaluation has to, and refuses a constant with which the call would always fail.
pub fn prepare(name: &str, constants: &[Option<Value>]) -> Result<(), String> {
    let text = |index: usize| constants.get(index)?.as_ref()?.as_str();
    let pattern = match (name, text(0)) {
        (
            "re_match"
            | "regex.match"
            | "regex.split"
            | "regex.find_n"
            | "regex.find_all_string_submatch_n",
            Some(source),
        ) => regex::compile(source)?,
        ("regex.replace", _) if let Some(source) = text(1) => regex::compile(source)?,
        ("regex.template_match", Some(template))
            if let Some((open, close)) = text(2).zip(text(3)) =>
        {
            regex::template(template, open, close)?
        }
        ("glob.match", Some(source)) if let Some(Some(delimiters)) = constants.get(1) => {
            glob::compile(source, [source.into(), delimiters.clone()].at(1))?
        }
        ("net.cidr_contains" | "net.cidr_intersects" | "net.cidr_expand", Some(network)) => {
            return cidr::network(network).map(drop);
        }
        ("time.parse_duration_ns", Some(duration)) => {
            return time::parse_duration(duration).map(drop);
        }
        _ => return Ok(()),
    };
    // The first search allocates what later ones use.
    pattern.is_match("a");
    Ok(())
}
