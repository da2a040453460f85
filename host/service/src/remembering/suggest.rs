//! Proposes rules from the asks that people have approved. Nothing holds until an approver accepts it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use lockgate_gate::{Name, RuleScope, RunId};
use lockgate_store::{AnswerFilter, AnswerRecord};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Project, RememberedRule, RuleKey, key::workspace_digest, rules::StoredRule};
use crate::{
    Caller, Error, Lockgate, Result,
    access::Action,
    runs::LiveRun,
    votes::{SELF_APPROVAL_BARRED, own_people},
};

/// Each answer costs a read of its call's evidence, and that can hold megabytes.
const ANSWERS_MAX: u64 = 2_000;
const ARGUMENT_BYTES_MAX: usize = 64 << 20;
const SUGGESTIONS_MAX: usize = 500;
const DIRECTORY_DEPTH_MAX: usize = 64;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SuggestionQuery {
    /// Only from the nearest workspace that holds this absolute path and has answers.
    pub directory: Option<String>,
    /// Only from this run's answers.
    pub run: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Suggestions {
    /// The most approved first.
    pub suggestions: Vec<Suggestion>,
    /// How many answers were looked at, from the newest.
    pub answers: u64,
    /// False if older answers, or rarer suggestions, were left out.
    pub complete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Suggestion {
    /// It stays the same for this rule in this project.
    pub id: Name,
    pub text: String,
    pub tool: String,
    pub bundle: Name,
    pub policy: Name,
    /// Null if its run has no workspace. It can then be accepted only for the run.
    pub project: Option<Project>,
    pub approvals: u64,
    /// The run of the latest approval, which is the one that the scope `run` means.
    pub run_id: RunId,
    pub last_approved_at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Acceptance {
    /// Their ids.
    pub suggestions: BTreeSet<Name>,
    pub scope: RuleScope,
    /// As when they were listed.
    pub directory: Option<String>,
    /// As when they were listed.
    pub run: Option<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Accepted {
    pub remembered: Vec<RememberedRule>,
}

/// What some answers come to, by the id of each rule.
#[derive(Default)]
struct Tally {
    approved: BTreeMap<Name, Candidate>,
    denied: BTreeSet<Name>,
    answers: u64,
    is_cut_short: bool,
}

struct Candidate {
    suggestion: Suggestion,
    run: Arc<LiveRun>,
}

impl Acceptance {
    /// Of suggestions that were listed with `query`.
    pub fn new(suggestions: BTreeSet<Name>, scope: RuleScope, query: SuggestionQuery) -> Self {
        Self { suggestions, scope, directory: query.directory, run: query.run }
    }
}

impl Candidate {
    fn key(&self) -> RuleKey<'_> {
        let Suggestion { bundle, policy, tool, text, .. } = &self.suggestion;
        RuleKey { run: &self.run.frozen, bundle, policy, tool, text }
    }
}

impl Lockgate {
    /// The rules offered by recent asks that were approved, less any that was also denied or is
    /// remembered already.
    pub async fn suggestions(
        &self,
        caller: &Caller,
        query: SuggestionQuery,
    ) -> Result<Suggestions> {
        caller.may(Action::SeeRules)?;
        let Tally { approved, answers, is_cut_short, .. } = self.tally(caller, query).await?;
        let mut candidates: Vec<_> = approved.into_values().collect();
        candidates.sort_by_key(|Candidate { suggestion, .. }| {
            Reverse((suggestion.approvals, suggestion.last_approved_at_ms))
        });
        let mut found = Suggestions { suggestions: Vec::new(), answers, complete: !is_cut_short };
        for Candidate { suggestion, .. } in candidates {
            if found.suggestions.len() == SUGGESTIONS_MAX {
                found.complete = false;
                break;
            }
            // One that is remembered for a run alone can still be taken for the project.
            if self.object::<StoredRule>(&caller.tenant, &suggestion.id).await?.is_none() {
                found.suggestions.push(suggestion);
            }
        }
        Ok(found)
    }

    /// Remembers all of these suggestions, or none of them.
    pub async fn accept_suggestions(
        &self,
        caller: &Caller,
        Acceptance { suggestions, scope, directory, run }: Acceptance,
    ) -> Result<Accepted> {
        let by = caller.may(Action::ChangeRules)?;
        if !(1..=SUGGESTIONS_MAX).contains(&suggestions.len()) {
            return Err(Error::invalid("suggestions", format!("expected 1 to {SUGGESTIONS_MAX}")));
        }
        let tally = self.tally(caller, SuggestionQuery { directory, run }).await?;
        let has_bar = self.settings_of(&caller.tenant).await?.bar_self_approval;
        let mut rules = Vec::new();
        for id in &suggestions {
            let candidate = tally.approved.get(id).ok_or_else(|| {
                Error::Conflict(format!(
                    "`{id}` is not a suggestion: no recent approval offers it, or it was also denied"
                ))
            })?;
            let run = &candidate.run;
            if has_bar && own_people(&run.frozen).any(|own| own == by) {
                return Err(Error::Forbidden(SELF_APPROVAL_BARRED.into()));
            }
            if scope == RuleScope::Run && self.refresh(run).await?.state.ended {
                return Err(Error::Conflict(format!(
                    "`{id}` was last approved in {}, which has ended",
                    run.frozen.id
                )));
            }
            rules.push(candidate.key());
        }
        Ok(Accepted { remembered: self.remember(&caller.tenant, by, &rules, scope).await? })
    }

    async fn tally(&self, caller: &Caller, query: SuggestionQuery) -> Result<Tally> {
        let (mut tally, mut bytes) = (Tally::default(), 0);
        for (run, answer) in self.recent_answers(&caller.tenant, query).await? {
            if tally.answers == ANSWERS_MAX || bytes > ARGUMENT_BYTES_MAX {
                tally.is_cut_short = true;
                break;
            }
            tally.answers += 1;
            let Some(evidence) = self.stored_evidence(&run, &answer.call_id).await? else {
                continue;
            };
            bytes += evidence.arguments.get().len();
            let asks = match &answer.approval_id {
                Some(card) => evidence.asks_of(card),
                None => evidence.evaluations.last().map(|last| last.handed_over.clone()),
            };
            let asks = asks.unwrap_or_default();
            let run = self.live_run(&run).await?.ok_or(Error::NotFound("run"))?;
            for rule in RuleKey::offered(&run.frozen, &evidence.tool, &asks) {
                let widest = rule.scopes().last().copied().unwrap_or(RuleScope::Run);
                tally.add(rule.id(&self.0.keys, &run.tenant, widest)?, rule, &run, &answer);
            }
        }
        tally.approved.retain(|id, _| !tally.denied.contains(id));
        Ok(tally)
    }

    /// Newest first, and one more than will be looked at.
    async fn recent_answers(
        &self,
        tenant: &Name,
        SuggestionQuery { directory, run }: SuggestionQuery,
    ) -> Result<Vec<(RunId, AnswerRecord)>> {
        let mut filter =
            AnswerFilter { tenant: tenant.clone(), workspace: None, run, limit: ANSWERS_MAX + 1 };
        let Some(directory) = directory else { return Ok(self.0.store.answers(&filter).await?) };
        let workspaces = Path::new(&directory).ancestors();
        if !directory.starts_with('/') || workspaces.count() > DIRECTORY_DEPTH_MAX {
            let problem = format!("expected an absolute path of up to {DIRECTORY_DEPTH_MAX} parts");
            return Err(Error::invalid("directory", problem));
        }
        for workspace in workspaces {
            filter.workspace = Some(workspace_digest(workspace.to_str()));
            let answers = self.0.store.answers(&filter).await?;
            if !answers.is_empty() {
                return Ok(answers);
            }
        }
        Ok(Vec::new())
    }
}

impl Tally {
    /// Answers must come newest first.
    fn add(&mut self, id: Name, rule: RuleKey<'_>, run: &Arc<LiveRun>, answer: &AnswerRecord) {
        if !answer.is_approved {
            self.denied.insert(id);
            return;
        }
        let candidate = self.approved.entry(id.clone()).or_insert_with(|| Candidate {
            suggestion: Suggestion {
                id,
                text: rule.text.into(),
                tool: rule.tool.into(),
                bundle: rule.bundle.clone(),
                policy: rule.policy.clone(),
                project: Project::of(rule.run),
                approvals: 0,
                run_id: rule.run.id.clone(),
                last_approved_at_ms: answer.at_ms,
            },
            run: Arc::clone(run),
        });
        candidate.suggestion.approvals += 1;
    }
}
