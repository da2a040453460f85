//! Only an allowed call has a result, and only one. Its additions are given back once at most.

use std::collections::{HashMap, HashSet};

use lockgate_gate::{CallId, Digest, ExecutionStatus, Name, ResultVerdict};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Checked,
    events::{GivenBack, Requested, ScreeningSeen},
    parse, require,
    run::short_hash,
    wrong,
};
use crate::Salt;

#[derive(Default)]
pub struct Results {
    /// The allowed calls, as short hashes.
    allowed: HashMap<[u8; 16], Allowed>,
    /// The calls whose execution last ended as `failed` or `not_sent`.
    failed: HashSet<[u8; 16]>,
}

struct Allowed {
    /// A short hash of the tool and the digests in its `tool.requested`.
    content: [u8; 16],
    has_result: bool,
    is_given_back: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Evidence<'a> {
    tool: String,
    #[serde(borrow)]
    arguments: &'a RawValue,
    site: Option<&'a RawValue>,
    salt: Salt,
    result: &'a RawValue,
}

#[derive(Deserialize)]
struct Record {
    text: Option<String>,
}

impl Results {
    pub fn allow(&mut self, call: &Requested) {
        let name = call.tool.as_ref().map(|name| Digest::of(name.as_str()));
        let content = content(name.or(call.tool_digest), call.arguments_digest, call.site_digest);
        let allowed = Allowed { content, has_result: false, is_given_back: false };
        self.allowed.insert(key(&call.tool_call_id), allowed);
    }

    /// Follows a `tool.started`, `tool.withheld` or `tool.brokered`.
    pub fn executed(
        &mut self,
        r#type: &str,
        id: &CallId,
        outcome: Option<ExecutionStatus>,
    ) -> Checked {
        require!(
            r#type != "tool.started" || !self.allowed_call(id)?.is_given_back,
            "the call `{id}` starts after its additions were given back"
        );
        match outcome {
            Some(ExecutionStatus::Failed | ExecutionStatus::NotSent) => self.failed.insert(key(id)),
            _ => self.failed.remove(&key(id)),
        };
        Ok(())
    }

    pub fn given_back(
        &mut self,
        GivenBack { tool_call_id: id, outcome, by }: GivenBack,
    ) -> Checked {
        require!(
            matches!(outcome, ExecutionStatus::Failed | ExecutionStatus::NotSent),
            "its outcome is no failure"
        );
        require!(
            by.is_some() || self.failed.contains(&key(&id)),
            "neither the broker nor a member says that the call `{id}` failed"
        );
        let was_given_back = std::mem::replace(&mut self.allowed_call(&id)?.is_given_back, true);
        require!(!was_given_back, "the additions of the call `{id}` are given back twice");
        Ok(())
    }

    /// `frozen` has each of the run's modules, with its bundle and its policy.
    pub fn screened(
        &mut self,
        event: &ScreeningSeen,
        frozen: &[(Name, Name, Digest)],
        evidence: Option<&str>,
    ) -> Checked {
        let (id, mut frozen) = (&event.tool_call_id, frozen.iter());
        let call = self.allowed_call(id)?;
        require!(!std::mem::replace(&mut call.has_result, true), "the call `{id}` has two results");
        require!(
            event.modules.iter().all(|own| frozen.any(|(bundle, policy, digest)| {
                (bundle, policy, digest) == (&own.bundle, &own.policy, &own.digest)
            })),
            "its modules are not among those of the frozen bundles"
        );
        require!(
            event.verdict == ResultVerdict::Withhold
                || event.modules.iter().all(|module| module.verdict == "allow"),
            "the result is shown though a policy did not pass it"
        );
        require!(
            (event.verdict == ResultVerdict::Redact) == event.shown_digest.is_some(),
            "only a redacted result has a shown_digest, and each has one"
        );
        evidence.map_or(Ok(()), |text| check_evidence(text, call.content, event))
    }

    fn allowed_call(&mut self, id: &CallId) -> Checked<&mut Allowed> {
        let call = self.allowed.get_mut(&key(id));
        call.ok_or_else(|| wrong(format_args!("the call `{id}` was not allowed")))
    }
}

fn check_evidence(text: &str, requested: [u8; 16], event: &ScreeningSeen) -> Checked {
    let Evidence { tool, arguments, site, salt, result } = parse("evidence", text)?;
    let (arguments, site) =
        (salt.digest(arguments.get()), site.map(|site| salt.digest(site.get())));
    // A tool that is in the set by name is requested by that name, and any other by a salted digest.
    require!(
        [Digest::of(&tool), salt.digest(&tool)].into_iter().any(|tool| content(
            Some(tool),
            arguments,
            site
        ) == requested),
        "the evidence is not that of the call that was allowed"
    );
    require!(
        Some(salt.digest(result.get())) == event.inputs_digest,
        "the evidence's result and inputs do not have their digest"
    );
    let Record { text } = parse("evidence", result.get())?;
    require!(
        text.is_none_or(|text| salt.hide(Digest::of(text)) == event.result_digest),
        "the evidence's result does not have its digest"
    );
    Ok(())
}

fn content(tool: Option<Digest>, arguments: Digest, site: Option<Digest>) -> [u8; 16] {
    let parts = [&tool, &Some(arguments), &site].map(|part| part.map(|own| *own.as_bytes()));
    let digest = Digest::of(parts.map(Option::unwrap_or_default).as_flattened());
    std::array::from_fn(|index| digest.as_bytes()[index])
}

fn key(id: &CallId) -> [u8; 16] {
    short_hash("call", id.as_str())
}
