//! Combines the policies' answers into what the agent is shown.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{Answer, Code, Digest, ModuleVerdict, Reason, ResultVerdict};

use crate::{
    edit,
    parse::{DEPTH_MAX, Limit, STRING_DEPTH_MAX, VALUES_MAX},
    repeats::Repeats,
    returned::{Returned, Unread},
    search::Search,
    selector::{InvalidSelector, Selector},
};

/// What comes of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Screened {
    pub verdict: ResultVerdict,
    /// Why it is withheld. The message is meant for the agent.
    pub reason: Option<Reason>,
    /// In order, the codes of the redactions that found something, or of each reason to withhold it.
    pub codes: Vec<Code>,
    /// What the agent may see. Absent if it is withheld.
    pub shown: Option<String>,
}

impl Screened {
    /// Any answer but an allow withholds the result. Otherwise every policy's redactions apply.
    pub fn of(result: &Returned, answers: &[Answer]) -> Self {
        Self::or_unread(result, answers, !answers.is_empty())
    }

    /// As [`Screened::of`]. A result that is past a limit is withheld if it `must_be_seen`, and passes
    /// if it was wanted only for the run's history.
    pub fn or_unread(result: &Returned, answers: &[Answer], must_be_seen: bool) -> Self {
        if let Some(why) = result.unread().filter(|_| must_be_seen) {
            return Self::withheld(past_limit(why));
        }
        let reasons: Vec<_> = answers.iter().filter_map(objection).collect();
        if let Some(first) = reasons.first() {
            let codes: BTreeSet<_> = reasons.iter().map(|reason| reason.code.clone()).collect();
            return Self { codes: codes.into_iter().collect(), ..Self::withheld(first.clone()) };
        }
        Self::redacted(result, answers).unwrap_or_else(|_| {
            Self::withheld(Reason::new("context_misuse", "a policy's selector is not valid"))
        })
    }

    pub fn passed(text: &str) -> Self {
        let shown = Some(text.into());
        Self { verdict: ResultVerdict::Pass, reason: None, codes: Vec::new(), shown }
    }

    pub fn withheld(reason: Reason) -> Self {
        let codes = vec![reason.code.clone()];
        Self { verdict: ResultVerdict::Withhold, reason: Some(reason), codes, shown: None }
    }

    /// What to tell the agent in place of a withheld result.
    pub fn notice(&self) -> Option<String> {
        let Reason { code, message, .. } = self.reason.as_ref()?;
        Some(format!("Lockgate: the tool ran, but its result is withheld: {message} [{code}]"))
    }

    /// The digest of what is shown, if that is not the result itself.
    pub fn redacted_digest(&self) -> Option<Digest> {
        self.shown.as_ref().filter(|_| self.verdict == ResultVerdict::Redact).map(Digest::of)
    }

    fn redacted(result: &Returned, answers: &[Answer]) -> Result<Self, InvalidSelector> {
        // Their order must not depend on the policies', since the first gives an overlap its marker.
        let mut selectors = BTreeMap::new();
        for redaction in answers.iter().flat_map(|answer| &answer.redactions) {
            let key = (&redaction.code, &redaction.selector);
            selectors.insert(key, Selector::parse(&redaction.selector)?);
        }
        if selectors.is_empty() {
            return Ok(Self::passed(result.text()));
        }
        let targets = || selectors.iter().map(|((code, _), selector)| (selector, *code));
        let mut fields = Search::new(targets().filter(|(selector, _)| selector.has_field()));
        let has_fields =
            selectors.values().any(Selector::has_field) && !result.edits(&mut fields).is_empty();
        let mut search =
            Search::new(targets().filter(|(selector, _)| has_fields || !selector.has_field()));
        search.is_redacting = true;
        search.repeats = Repeats::of(fields.values);
        let edits = result.edits(&mut search);
        Ok(Self {
            verdict: if edits.is_empty() { ResultVerdict::Pass } else { ResultVerdict::Redact },
            reason: None,
            codes: search.codes.into_iter().cloned().collect(),
            shown: Some(edit::apply(result.text(), &edits)),
        })
    }
}

fn past_limit(why: Unread) -> Reason {
    match why {
        Unread::TooLarge { bytes_max } => Reason::new(
            "result_too_large",
            format!("it is past the size limit of {bytes_max} bytes"),
        ),
        Unread::Past(Limit::Values) => Reason::new(
            "result_too_large",
            format!("it is past the limit of {VALUES_MAX} JSON values"),
        ),
        Unread::Past(Limit::Depth) => Reason::new(
            "result_too_deep",
            format!("it nests past {DEPTH_MAX} objects and arrays, or {STRING_DEPTH_MAX} strings"),
        ),
    }
}

fn objection(answer: &Answer) -> Option<Reason> {
    match &answer.verdict {
        ModuleVerdict::Allow => None,
        ModuleVerdict::Deny(reason) | ModuleVerdict::RequireApproval { reason, .. } => {
            Some(reason.clone())
        }
        // A failure's own message may quote the result.
        ModuleVerdict::Failed(reason) => Some(Reason::coded(
            reason.code.clone(),
            format!("the policy `{}` failed", answer.policy),
        )),
    }
}
