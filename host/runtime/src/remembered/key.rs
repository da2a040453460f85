//! What identifies a remembered rule: its scope, the policy whose ask it answers, and its text.

use lockgate_api::{ConflictKind, Error, Result};
use lockgate_gate::{Ask, FrozenRun, Name, RuleScope};

use crate::secrets::Keys;

/// An agent can try a hash only by making a call, so it cannot find a collision in this many bytes.
const ID_BYTES: usize = 12;

/// A rule that an ask in `run` offers to remember.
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

    /// The scopes that the rule can have, the widest last.
    pub fn scopes(&self) -> &'static [RuleScope] {
        match self.run.workspace {
            Some(_) => &[RuleScope::Run, RuleScope::Project],
            None => &[RuleScope::Run],
        }
    }

    /// The id is a keyed hash, since the text may quote arguments and the id enters the ledger.
    pub fn id(&self, keys: &Keys, tenant: &Name, scope: RuleScope) -> Result<Name> {
        let Self { run, bundle, policy, tool, text } = *self;
        let (prefix, run_or_workspace, creator) = match (scope, &run.workspace) {
            (RuleScope::Run, _) => (format!("{}.", run.id), run.id.as_str(), None),
            (RuleScope::Project, Some(workspace)) => {
                ("rule_".into(), workspace.trim_end_matches('/'), run.creator_id.as_ref())
            }
            (RuleScope::Project, None) => {
                return Err(Error::conflict(
                    ConflictKind::CannotRemember,
                    "this run has no workspace, and so no project: remember it for the run",
                ));
            }
        };
        let (tenant, creator) = (tenant.as_str(), creator.map_or("", Name::as_str));
        let (scope, bundle, policy) = (scope.as_str(), bundle.as_str(), policy.as_str());
        let parts = ["rule", tenant, scope, run_or_workspace, creator, bundle, policy, tool, text];
        let hash = keys.hash(&parts.map(str::as_bytes));
        format!("{prefix}{}", hex::encode(&hash[..ID_BYTES])).parse().map_err(Error::damaged)
    }
}

#[cfg(test)]
mod tests {
    use lockgate_gate::{BundleRef, Digest, Limits, RunId};
    use lockgate_store::{Location, Store};

    use super::*;
    use crate::secrets::Keyring;

    #[tokio::test]
    async fn a_rule_is_shared_only_within_its_scope() {
        let store = Store::open(&Location::Memory).await.unwrap();
        let keys = Keys::open(&Keyring::random(), &store).await.unwrap();
        let (name, digest) = (Name::constant("a"), Digest::of(""));
        let id = |(run, workspace, creator, text): (u8, Option<&str>, _, _), scope| {
            let bundle = BundleRef { name: name.clone(), digest };
            let run = FrozenRun {
                workspace: workspace.map(Into::into),
                creator_id: Some(Name::constant(creator)),
                ..FrozenRun::bare(RunId::from_bytes([run; 16]), bundle, digest, Limits::default())
            };
            RuleKey { run: &run, bundle: &name, policy: &name, tool: "shell", text }
                .id(&keys, &name, scope)
                .ok()
        };
        let first = (1, Some("/app"), "ann", "ls");
        for (other, is_shared) in [
            (first, [true, true]),
            ((2, Some("/app/"), "ann", "ls"), [false, true]),
            ((2, Some("/app/sub"), "ann", "ls"), [false, false]),
            ((2, Some("/app"), "bob", "ls"), [false, false]),
            ((1, Some("/app"), "ann", "rm"), [false, false]),
        ] {
            let scopes = [RuleScope::Run, RuleScope::Project];
            assert_eq!(
                scopes.map(|scope| id(first, scope) == id(other, scope)),
                is_shared,
                "{other:?}"
            );
        }
        assert_eq!(id((1, None, "ann", "ls"), RuleScope::Project), None);
    }
}
