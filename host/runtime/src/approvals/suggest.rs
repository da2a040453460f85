//! Proposes rules from the asks that people have approved. Nothing holds until an approver accepts it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use lockgate_api::{
    Acceptance, Accepted, Error, Project, Result, Suggestion, SuggestionQuery, Suggestions,
};
use lockgate_gate::{Name, RuleScope, RunId};
use lockgate_store::{AnswerFilter, AnswerRecord, Store};

use super::quorum::SELF_APPROVAL_BARRED;
use crate::{
    calls::{EvidenceStore, own_people, workspace_digest},
    identity::{Action, Caller},
    objects::Objects,
    remembered::{RememberedRules, RuleKey, StoredRule},
    runs::{LiveRun, Runs},
    secrets::Keys,
};

/// Each answer costs a read of its call's evidence, and that can hold megabytes.
const ANSWERS_MAX: u64 = 2_000;
const ARGUMENT_BYTES_MAX: usize = 64 << 20;
const SUGGESTIONS_MAX: usize = 500;
const DIRECTORY_DEPTH_MAX: usize = 64;

/// Suggests rules to remember, and stores those that an approver accepts.
pub struct Suggester {
    store: Arc<Store>,
    keys: Arc<Keys>,
    objects: Arc<Objects>,
    evidence: Arc<EvidenceStore>,
    rules: Arc<RememberedRules>,
    runs: Arc<Runs>,
}

/// What some answers come to, by the id of each rule.
#[derive(Default)]
struct AnswerCounts {
    approved: BTreeMap<Name, Candidate>,
    denied: BTreeSet<Name>,
    answers: u64,
    is_cut_short: bool,
}

struct Candidate {
    suggestion: Suggestion,
    run: Arc<LiveRun>,
}

impl Candidate {
    fn key(&self) -> RuleKey<'_> {
        let Suggestion { bundle, policy, tool, text, .. } = &self.suggestion;
        RuleKey { run: &self.run.frozen, bundle, policy, tool, text }
    }
}

impl Suggester {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        objects: &Arc<Objects>,
        evidence: &Arc<EvidenceStore>,
        rules: &Arc<RememberedRules>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            objects: Arc::clone(objects),
            evidence: Arc::clone(evidence),
            rules: Arc::clone(rules),
            runs: Arc::clone(runs),
        })
    }

    /// The rules offered by recent asks that were approved, less any that was also denied or is
    /// remembered already.
    pub async fn suggestions(
        &self,
        caller: &Caller,
        query: SuggestionQuery,
    ) -> Result<Suggestions> {
        caller.may(Action::SeeRules)?;
        let AnswerCounts { approved, answers, is_cut_short, .. } =
            self.counts(caller, query).await?;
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
            if self.objects.object::<StoredRule>(&caller.tenant, &suggestion.id).await?.is_none() {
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
        let counts = self.counts(caller, SuggestionQuery { directory, run }).await?;
        let has_bar = self.objects.settings_of(&caller.tenant).await?.bar_self_approval;
        let mut rules = Vec::new();
        for id in &suggestions {
            let candidate = counts.approved.get(id).ok_or_else(|| {
                Error::Conflict(format!(
                    "`{id}` is not a suggestion: no recent approval offers it, or it was also denied"
                ).into())
            })?;
            let run = &candidate.run;
            if has_bar && own_people(&run.frozen).any(|own| own == by) {
                return Err(Error::Forbidden(SELF_APPROVAL_BARRED.into()));
            }
            if scope == RuleScope::Run && self.runs.refresh(run).await?.state.ended {
                return Err(Error::Conflict(
                    format!("`{id}` was last approved in {}, which has ended", run.frozen.id)
                        .into(),
                ));
            }
            rules.push(candidate.key());
        }
        Ok(Accepted { remembered: self.rules.remember(&caller.tenant, by, &rules, scope).await? })
    }

    async fn counts(&self, caller: &Caller, query: SuggestionQuery) -> Result<AnswerCounts> {
        let (mut counts, mut bytes) = (AnswerCounts::default(), 0);
        for (run, answer) in self.recent_answers(&caller.tenant, query).await? {
            if counts.answers == ANSWERS_MAX || bytes > ARGUMENT_BYTES_MAX {
                counts.is_cut_short = true;
                break;
            }
            counts.answers += 1;
            let Some(evidence) = self.evidence.stored_evidence(&run, &answer.call_id).await? else {
                continue;
            };
            bytes += evidence.arguments.get().len();
            let asks = match &answer.approval_id {
                Some(card) => evidence.asks_of(card),
                None => evidence.evaluations.last().map(|last| last.handed_over.clone()),
            };
            let asks = asks.unwrap_or_default();
            let run = self.runs.find(&run).await?.ok_or(Error::NotFound("run"))?;
            for rule in RuleKey::offered(&run.frozen, &evidence.tool, &asks) {
                let widest = rule.scopes().last().copied().unwrap_or(RuleScope::Run);
                counts.add(rule.id(&self.keys, &run.tenant, widest)?, rule, &run, &answer);
            }
        }
        counts.approved.retain(|id, _| !counts.denied.contains(id));
        Ok(counts)
    }

    /// Newest first, and one more than will be looked at.
    async fn recent_answers(
        &self,
        tenant: &Name,
        SuggestionQuery { directory, run }: SuggestionQuery,
    ) -> Result<Vec<(RunId, AnswerRecord)>> {
        let mut filter =
            AnswerFilter { tenant: tenant.clone(), workspace: None, run, limit: ANSWERS_MAX + 1 };
        let Some(directory) = directory else { return Ok(self.store.answers(&filter).await?) };
        let workspaces = Path::new(&directory).ancestors();
        if !directory.starts_with('/') || workspaces.count() > DIRECTORY_DEPTH_MAX {
            let problem = format!("expected an absolute path of up to {DIRECTORY_DEPTH_MAX} parts");
            return Err(Error::invalid("directory", problem));
        }
        for workspace in workspaces {
            filter.workspace = Some(workspace_digest(workspace.to_str()));
            let answers = self.store.answers(&filter).await?;
            if !answers.is_empty() {
                return Ok(answers);
            }
        }
        Ok(Vec::new())
    }
}

impl AnswerCounts {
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
