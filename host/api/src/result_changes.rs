//! What a trial shows and compares of a tool's result.

use std::fmt;

use lockgate_gate::{Answer, Code, Reason, ResultVerdict};
use lockgate_results::{Returned, Screened};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the policies made of a result.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct ScreenedResult {
    pub verdict: ResultVerdict,
    /// The codes of the redactions that found something, or of each reason to withhold it.
    pub codes: Vec<Code>,
    /// Why it is withheld.
    pub reason: Option<Reason>,
    /// What the agent would see. Null if it is withheld.
    pub shown: Option<String>,
}

/// A screening, as far as it can be shown with no payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ResultStanding {
    pub verdict: ResultVerdict,
    pub codes: Vec<Code>,
}

/// A candidate would show the agent something else of a result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ResultChange {
    pub from: ResultStanding,
    pub to: ResultStanding,
    /// Whether the candidate shows any part that was hidden.
    pub more_permissive: bool,
}

impl From<&Screened> for ScreenedResult {
    fn from(screened: &Screened) -> Self {
        let Screened { verdict, reason, codes, shown } = screened.clone();
        Self { verdict, codes, reason, shown }
    }
}

impl ResultChange {
    /// `None` if both sets of answers hide the same parts. A new code is no change.
    pub fn between(result: &Returned, old: &[Answer], new: &[Answer]) -> Option<Self> {
        let shown = |sides: &[&[Answer]]| {
            let mut answers = sides.concat();
            let redactions = answers.iter_mut().flat_map(|answer| &mut answer.redactions);
            redactions.for_each(|redaction| redaction.code = Code::constant("any"));
            Screened::of(result, &answers).shown
        };
        let standing = |answers| {
            let Screened { verdict, codes, .. } = Screened::of(result, answers);
            ResultStanding { verdict, codes }
        };
        let after = shown(&[new]);
        (shown(&[old]) != after).then(|| Self {
            from: standing(old),
            to: standing(new),
            // Together they hide more than the new alone only if the old hid something more.
            more_permissive: shown(&[old, new]) != after,
        })
    }
}

impl fmt::Display for ResultStanding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Vec::from_iter(self.codes.iter().map(Code::as_str)).join(", ") {
            codes if codes.is_empty() => write!(f, "{}", self.verdict),
            codes => write!(f, "{} [{codes}]", self.verdict),
        }
    }
}
