//! Three answers, since a glob or a value of the wrong type may or may not match. A rule that
//! allows needs `Always`, and any other is content with `Maybe`.

pub use lockgate_policy::Match::{self, Always, Maybe, Never};

pub fn sure(holds: bool) -> Match {
    if holds { Always } else { Never }
}

pub fn not(answer: Match) -> Match {
    match answer {
        Always => Never,
        Maybe => Maybe,
        Never => Always,
    }
}

/// How surely something must hold to keep its negation from holding surely `enough`.
pub fn opposite(enough: Match) -> Match {
    if enough == Always { Maybe } else { Always }
}

/// Stops at the first `Never`, so put what is cheap first.
pub fn all(answers: impl IntoIterator<Item = Match>) -> Match {
    let least = |least: Match, answer| (answer != Never).then_some(least.min(answer));
    answers.into_iter().try_fold(Always, least).unwrap_or(Never)
}

pub fn any(answers: impl IntoIterator<Item = Match>) -> Match {
    not(all(answers.into_iter().map(not)))
}
