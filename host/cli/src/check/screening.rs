//! Prints what came of a result.

use lockgate_api::{ResultStanding, ScreenedResult};
use lockgate_gate::ResultVerdict;

/// `--json` gives the whole of a longer result.
const CHARACTERS_SHOWN: usize = 1_000;

/// A result that passed unchanged gets lines only if `even_if_passed`.
pub fn lines(result: &ScreenedResult, even_if_passed: bool) -> Vec<String> {
    let ScreenedResult { verdict, codes, reason, shown } = result;
    if *verdict == ResultVerdict::Pass && !even_if_passed {
        return Vec::new();
    }
    let standing = ResultStanding { verdict: *verdict, codes: codes.clone() };
    let why = reason.as_ref().map(|reason| format!(" {}", reason.message)).unwrap_or_default();
    let shown = shown.iter().map(|text| match text.chars().count() {
        count if count > CHARACTERS_SHOWN => {
            format!("the agent sees: {text:.CHARACTERS_SHOWN$}… ({count} characters)")
        }
        _ => format!("the agent sees: {text}"),
    });
    [format!("result: {standing}{why}")].into_iter().chain(shown).collect()
}
