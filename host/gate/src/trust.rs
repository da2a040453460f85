//! Stage 4: how far a run is trusted.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CallFacts, Declaration, Reading, Reason, Tool, Unfinished};

/// Ordered from the least trusted.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrustTier {
    /// May only read, inside the workspace, with no network and no secret.
    ReadOnly,
    /// The tier adds no restriction. Policies and permissions still apply.
    #[default]
    Standard,
}

/// What started a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Origin {
    /// A pull request. Where it comes from sets the run's trust tier.
    PullRequest {
        /// The repository that it would be merged into.
        base_repository: String,
        /// Where its commits come from. Forges leave this out for a deleted or private fork.
        #[serde(default)]
        head_repository: Option<String>,
    },
}

impl Origin {
    /// Anything short of proof that the code is the repository's own is read-only.
    pub fn tier(&self) -> TrustTier {
        let Self::PullRequest { base_repository, head_repository } = self;
        if !base_repository.trim().is_empty() && head_repository.as_ref() == Some(base_repository) {
            TrustTier::Standard
        } else {
            TrustTier::ReadOnly
        }
    }
}

impl TrustTier {
    /// What this tier needs to know of a call, if anything.
    pub(crate) fn reading(self, facts: &CallFacts) -> Result<Option<Reading>, Unfinished> {
        (self == Self::ReadOnly).then(|| facts.reading()).transpose()
    }
}

impl Reading {
    /// Why a read-only run may not make the call.
    pub(crate) fn objection(&self, tool: &Tool) -> Option<Reason> {
        let Declaration { read_only, touches, .. } = &tool.declaration;
        // A shell is whatever its commands are. Any other tool may write unless declared not to.
        let is_shell = touches.as_ref().is_some_and(|touches| !touches.commands.is_empty());
        let why = match &self.beyond {
            Some(why) => format!("this call {why}"),
            None if *read_only || (is_shell && self.has_commands) => return None,
            None => format!("`{}` is not declared read-only", tool.name),
        };
        Some(Reason::new("read_only", format!("this run is read-only, and {why}")))
    }
}

impl fmt::Display for TrustTier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pull_request_from_the_same_repository_may_write() {
        for (base, head, tier) in [
            ("acme/shop", Some("acme/shop"), TrustTier::Standard),
            ("acme/shop", Some("fork/shop"), TrustTier::ReadOnly),
            ("acme/shop", Some(""), TrustTier::ReadOnly),
            ("acme/shop", None, TrustTier::ReadOnly),
            ("", Some(""), TrustTier::ReadOnly),
        ] {
            let origin = Origin::PullRequest {
                base_repository: base.into(),
                head_repository: head.map(Into::into),
            };
            assert_eq!(origin.tier(), tier, "{head:?} into {base:?}");
        }
    }
}
