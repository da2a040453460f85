//! What tells one rule from another: where it holds, whose ask it answers, and its text.

use lockgate_api::{Error, Result};
use lockgate_gate::{Ask, FrozenRun, Name, RuleScope};

use crate::secrets::Keys;

/// An agent has no way to try hashes but to make calls, so this many cannot be made to collide.
const ID_BYTES: usize = 12;

/// A rule as an ask in this run offers it.
#[derive(Clone, Copy)]
pub(crate) struct RuleKey<'a> {
    pub run: &'a FrozenRun,
    pub bundle: &'a Name,
    pub policy: &'a Name,
    pub tool: &'a str,
    pub text: &'a str,
}

impl<'a> RuleKey<'a> {
    pub fn offered(run: &'a FrozenRun, tool: &'a str, asks: &'a [Ask]) -> Vec<Self> {
        let of_ask = |Ask { bundle, policy, remember, .. }: &'a Ask| {
            remember.iter().map(move |text| Self { run, bundle, policy, tool, text })
        };
        asks.iter().flat_map(of_ask).collect()
    }

    /// The scopes that it can have, the widest last.
    pub fn scopes(&self) -> &'static [RuleScope] {
        match self.run.workspace {
            Some(_) => &[RuleScope::Run, RuleScope::Project],
            None => &[RuleScope::Run],
        }
    }

    /// A keyed hash, since the text may quote arguments and the id enters the ledger.
    pub fn id(&self, keys: &Keys, tenant: &Name, scope: RuleScope) -> Result<Name> {
        let Self { run, bundle, policy, tool, text } = *self;
        let (prefix, place, creator) = match (scope, &run.workspace) {
            (RuleScope::Run, _) => (format!("{}.", run.id), run.id.as_str(), None),
            (RuleScope::Project, Some(workspace)) => {
                ("rule_".into(), workspace.trim_end_matches('/'), run.creator_id.as_ref())
            }
            (RuleScope::Project, None) => {
                return Err(Error::Conflict(
                    "this run has no workspace, and so no project: remember it for the run".into(),
                ));
            }
        };
        let (tenant, creator) = (tenant.as_str(), creator.map_or("", Name::as_str));
        let (scope, bundle, policy) = (scope.as_str(), bundle.as_str(), policy.as_str());
        let parts = ["rule", tenant, scope, place, creator, bundle, policy, tool, text];
        let hash = keys.hash(&parts.map(str::as_bytes));
        format!("{prefix}{}", hex::encode(&hash[..ID_BYTES])).parse().map_err(Error::damaged)
    }
}
