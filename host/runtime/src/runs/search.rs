//! Listing and searching a tenant's runs.

use lockgate_api::{Error, ListedRun, Result, RunList, RunSearch, RunStatus};
use lockgate_gate::{FrozenRun, Name, TrustTier};
use lockgate_store::{FoundRun, RunFilter};

use super::live::{Runs, status_of};
use crate::identity::{Action, Caller};

const RUNS_IN_A_PAGE: u64 = 50;
const WORDS_MAX: usize = 8;
const SEARCH_BYTES_MAX: usize = 1024;
/// Comes before each policy digest in a run's terms. No word that its creator chose can hold it.
const POLICY_MARK: char = '\t';

fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase)
}

pub(crate) fn terms_of(run: &FrozenRun) -> String {
    let agent = run.agent.as_ref();
    let names = [
        Some(&run.created_by),
        run.invoker.as_ref(),
        run.profile.as_ref(),
        agent.map(|agent| &agent.bounds.agent),
        agent.and_then(|agent| agent.published.as_ref()).map(|published| &published.name),
    ];
    let mut terms = vec![run.id.to_string(), run.tools_digest.to_string()];
    terms.extend(run.bundles.iter().map(|bundle| bundle.name.to_string()));
    terms.extend(names.into_iter().flatten().map(Name::to_string));
    terms.extend(run.bindings.iter().map(|binding| binding.connection.to_string()));
    terms.extend(run.attributes.iter().map(|(key, value)| format!("{key}={value}")));
    terms.extend(run.workspace.clone());
    terms.extend((run.trust_tier == TrustTier::ReadOnly).then(|| "read_only".into()));
    terms.extend(run.autonomous.then(|| "autonomous".into()));
    terms.extend(run.confined.then(|| "confined".into()));
    let digests = run
        .bundles
        .iter()
        .map(|bundle| bundle.digest)
        .chain((run.bundles.len() > 1).then_some(run.policy_digest));
    let marked = digests.map(|digest| format!("{POLICY_MARK}{digest}"));
    words_of(&terms.join(" ")).chain(marked).collect::<Vec<_>>().join(" ")
}

impl Runs {
    pub async fn runs(&self, caller: &Caller, query: RunSearch) -> Result<RunList> {
        caller.may(Action::ListRuns)?;
        let search = query.search.unwrap_or_default();
        let mut words: Vec<_> = words_of(&search).collect();
        if words.len() > WORDS_MAX || search.len() > SEARCH_BYTES_MAX {
            let problem =
                format!("past the limit of {WORDS_MAX} words and {SEARCH_BYTES_MAX} bytes");
            return Err(Error::invalid("search", problem));
        }
        if let Some(policy) = &query.policy {
            let digits = policy.strip_prefix("sha256:").filter(|digits| {
                digits.len() <= 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
            });
            digits.ok_or_else(|| {
                Error::invalid("policy", "expected `sha256:` and up to 64 hex digits")
            })?;
            words.push(format!("{POLICY_MARK}{}", policy.to_lowercase()));
        }
        let filter = RunFilter {
            tenant: caller.tenant.clone(),
            words,
            is_ended: query.status.map(|status| status == RunStatus::Ended),
            has_cards: query.status.map(|status| status == RunStatus::AwaitingApproval),
            before: query.before.unwrap_or(u64::MAX),
            limit: RUNS_IN_A_PAGE + 1,
        };
        let mut found = self.store.find_runs(&filter).await?;
        let has_more = found.len() as u64 > RUNS_IN_A_PAGE;
        found.truncate(RUNS_IN_A_PAGE as usize);
        let next = found.last().filter(|_| has_more).map(|last| last.number);
        Ok(RunList { runs: found.into_iter().map(listed).collect::<Result<_>>()?, next })
    }
}

fn listed(FoundRun { frozen, progress, .. }: FoundRun) -> Result<ListedRun> {
    let run: FrozenRun = serde_json::from_str(&frozen).map_err(Error::damaged)?;
    Ok(ListedRun {
        id: run.id,
        status: status_of(&progress),
        created_at_ms: run.created_at_ms,
        created_by: run.created_by,
        invoker: run.invoker,
        agent: run.agent.map(|agent| agent.bounds.agent),
        bundles: run.bundles,
        policy_digest: run.policy_digest,
        trust_tier: run.trust_tier,
        autonomous: run.autonomous,
        confined: run.confined,
        budget: progress.state.budget,
        used: progress.state.used,
    })
}
