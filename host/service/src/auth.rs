//! Who is asking, and what they may do. Tokens are kept only as digests.

use std::sync::Arc;

use lockgate_gate::{Digest, Name, RunId};

use crate::{Error, Lockgate, Result, runs::LiveRun};

const RUN_TOKEN_PREFIX: &str = "lgr_";
const ADMIN_TOKEN_PREFIX: &str = "lga_";

/// Proof of who is asking.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) tenant: Name,
    identity: Identity,
}

#[derive(Clone, Debug)]
enum Identity {
    Operator(Name),
    /// An agent, with the token of this one run.
    Agent(RunId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Publish,
    ListBundles,
    CreateRun,
    ReadRun,
    Call,
    /// Reserve, settle, release, and end the run.
    SteerRun,
    RaiseBudget,
    Approve,
    ReadEvidence,
}

impl Caller {
    /// For a program that embeds the gate, and so holds its database and keys anyway.
    pub fn admin() -> Self {
        Self {
            tenant: Name::constant("default"),
            identity: Identity::Operator(Name::constant("admin")),
        }
    }

    /// The operator's name for the record, if the caller is one who may do this.
    pub(crate) fn may(&self, action: Action) -> Result<&Name> {
        match &self.identity {
            Identity::Operator(name) => Ok(name),
            Identity::Agent(_) => {
                Err(Error::Forbidden(format!("a run's token cannot {}", action.words())))
            }
        }
    }
}

impl Action {
    fn words(self) -> &'static str {
        match self {
            Self::Publish => "publish bundles",
            Self::ListBundles => "list bundles",
            Self::CreateRun => "create runs",
            Self::ReadRun => "read runs",
            Self::Call => "make calls",
            Self::SteerRun => "book usage or end a run",
            Self::RaiseBudget => "raise a budget",
            Self::Approve => "see or decide approvals",
            Self::ReadEvidence => "read evidence",
        }
    }
}

impl Lockgate {
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        // Digests are compared, so the time that it takes tells nothing about a token.
        let digest = Digest::of(token);
        if self.0.config.admin_token == Some(digest) {
            return Ok(Caller::admin());
        }
        let id = run_of_token(token).ok_or(Error::Unauthenticated)?;
        match self.live_run(&id).await? {
            Some(run) if run.token_hash == digest => {
                Ok(Caller { tenant: run.tenant.clone(), identity: Identity::Agent(id) })
            }
            _ => Err(Error::Unauthenticated),
        }
    }

    /// The run, if the caller may do this to it. Someone else's run looks like no run.
    pub(crate) async fn run_for(
        &self,
        caller: &Caller,
        action: Action,
        id: &RunId,
    ) -> Result<Arc<LiveRun>> {
        match &caller.identity {
            Identity::Agent(own) if matches!(action, Action::Call | Action::ReadRun) => {
                if own != id {
                    return Err(Error::NotFound("run"));
                }
            }
            _ => caller.may(action).map(drop)?,
        }
        self.live_run(id)
            .await?
            .filter(|run| run.tenant == caller.tenant)
            .ok_or(Error::NotFound("run"))
    }
}

/// Carries the run's id, so that checking it needs no index of tokens.
pub(crate) fn new_run_token(run: [u8; 16]) -> String {
    format!("{RUN_TOKEN_PREFIX}{}{}", hex::encode(run), random_secret())
}

pub(crate) fn new_admin_token() -> String {
    format!("{ADMIN_TOKEN_PREFIX}{}", random_secret())
}

fn random_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

fn run_of_token(token: &str) -> Option<RunId> {
    let mut run = [0; 16];
    hex::decode_to_slice(token.strip_prefix(RUN_TOKEN_PREFIX)?.get(..32)?, &mut run).ok()?;
    Some(RunId::from_bytes(run))
}
