//! An ask only narrows, so one that holds only for calls that are shut out can never take effect.

use super::{Decision, Problems, items};
use crate::{
    analysis::{Case, Conditions, child},
    details::{self, Word},
};

pub fn check(decision: &Decision, problems: &mut Problems) {
    let passing = |rule, passes: fn(&Case) -> bool| {
        let leaves = decision.cases(rule)?.iter().flat_map(Case::leaves);
        Some(Conditions::any(leaves.filter(passes).map(|leaf| leaf.when)))
    };
    let gates = [
        ("allow", passing("allow", |leaf| !leaf.shape.is_false())),
        ("verdict", passing("verdict", |leaf| word(leaf) != Some(Word::Deny))),
    ];
    for rule in ["ask", "require_approval", "verdict"] {
        let holds = Conditions::rule(child(&decision.module.package, rule), true);
        for case in decision.cases(rule).unwrap_or_default() {
            let mut asks = if rule == "verdict" { case.leaves() } else { items(case) };
            asks.retain(|ask| rule != "verdict" || word(ask) == Some(Word::Ask));
            let when = Conditions::any(asks.into_iter().map(|ask| ask.when)).and_or_never(&holds);
            let is_shut = |gate: &Conditions| !when.is_never() && when.excludes(gate);
            if let Some((gate, _)) =
                gates.iter().find(|(_, gate)| gate.as_ref().is_some_and(is_shut))
            {
                problems.insert((case.at, message(gate)));
            }
        }
    }
}

fn word(verdict: &Case) -> Option<Word> {
    let fields = verdict.shape.fields().unwrap_or_default();
    let field = fields.iter().find(|(key, _)| *key == "verdict").map(|(_, shape)| shape);
    details::word(field.unwrap_or(&verdict.shape).value()?).ok()
}

fn message(gate: &str) -> String {
    format!(
        "this ask can never take effect: `{gate}` lets through none of its calls, and an ask only \
         narrows. To have them approved, make `{gate}` let them through too; to refuse them, write \
         `deny` in place of the ask"
    )
}
