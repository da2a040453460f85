//! Stage 6: the strictest answer wins. An ask goes to the judge if it names that, and what the judge
//! leaves open goes to a person or to its fallback.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Answer, Evaluated, Fallback, ModuleVerdict, Name, Outcome, Reason, Reviewer, RuleInForce,
    Ruling, Source, Verdict, permission_denied,
    permissions::{Answerer, NativeAsk},
    remembered::{answering, can_be_remembered},
};

/// A request for approval, by one module or by the permissions stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ask {
    /// The bundle that asks, or `lockgate` for the permissions stage.
    pub bundle: Name,
    /// The policy that asks, or `permissions` for the permissions stage.
    pub policy: Name,
    /// Why it asks, to be shown to the approver.
    pub reason: Reason,
    /// Who may answer.
    pub reviewer: Reviewer,
    /// Present if the permissions stage asks, and not a policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<NativeAsk>,
    /// Once all of these rules are remembered, nobody is asked. Absent if it cannot be remembered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remember: Vec<String>,
}

/// What people have said before this pass through the gate.
#[derive(Clone, Copy)]
pub(crate) struct Consent<'a> {
    pub approved: &'a [Ask],
    /// `None` where no rule may answer for the call.
    pub remembered: Option<&'a [RuleInForce]>,
}

pub(crate) struct Reviewed {
    pub outcome: Outcome,
    /// What a card must show, if the outcome is `require_approval`.
    pub asks: Vec<Ask>,
    /// The rules that answered an ask.
    pub remembered: Vec<RuleInForce>,
}

impl From<Outcome> for Reviewed {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, asks: Vec::new(), remembered: Vec::new() }
    }
}

impl Ask {
    /// The user at the agent's prompt counts as one person who belongs to no group.
    pub fn can_be_handed_over(&self) -> bool {
        self.native.is_none() && !self.reviewer.is_restricted()
    }

    /// The rules that these asks offer, sorted and each once.
    pub fn offered_rules(asks: &[Self]) -> Vec<String> {
        let rules: BTreeSet<_> = asks.iter().flat_map(|ask| &ask.remember).collect();
        rules.into_iter().cloned().collect()
    }

    /// Absent for a policy's ask, which is for the approvers.
    pub fn answerer(&self) -> Option<&Answerer> {
        self.native.as_ref().map(|native| &native.answered_by)
    }

    /// The message is left out: it may hold a time or a total that has moved since.
    fn covers(&self, other: &Ask) -> bool {
        let is_same_question = match (&self.native, &other.native) {
            (Some(own), Some(other)) => {
                own.question == other.question && (own.warning.is_some() || other.warning.is_none())
            }
            (own, other) => own.is_none() && other.is_none(),
        };
        is_same_question
            && (&self.bundle, &self.policy, &self.reason.code, &self.reviewer)
                == (&other.bundle, &other.policy, &other.reason.code, &other.reviewer)
    }
}

/// With no `ruling`, it is as if the judge had asked.
pub(crate) fn review(
    native: &[Ask],
    answers: &[Answer],
    autonomous: bool,
    consent: Consent<'_>,
    (tool, ruling): (&str, Option<Ruling>),
) -> Reviewed {
    let ruling = is_for_the_judge(answers).then(|| ruling.unwrap_or(Ruling::Ask));
    let judged = |verdict, reason| Outcome {
        evaluated: ruling.map(Evaluated::Auto),
        ..Outcome::reviewed(verdict, Source::Judge, reason)
    };
    if ruling == Some(Ruling::Deny) {
        return judged(Verdict::Deny, Reason::new("high_risk", permission_denied(tool))).into();
    }
    let is_cleared = ruling == Some(Ruling::Allow);
    let mut reviewed = strictest(native, answers, autonomous, consent, is_cleared);
    let outcome = &mut reviewed.outcome;
    match outcome.evaluated {
        Some(Evaluated::AlwaysAllow) if is_cleared => {
            *outcome = judged(
                Verdict::Allow,
                Reason::new("judged_safe", "the judge found that this call serves the task"),
            );
        }
        Some(Evaluated::AlwaysAsk) if ruling == Some(Ruling::Ask) => {
            outcome.evaluated = Some(Evaluated::Auto(Ruling::Ask))
        }
        _ => {}
    }
    reviewed
}

/// Whether a module names the judge, and none has denied the call.
pub(crate) fn is_for_the_judge(answers: &[Answer]) -> bool {
    let verdicts = || answers.iter().map(|answer| &answer.verdict);
    verdicts().any(|verdict| {
        matches!(verdict, ModuleVerdict::RequireApproval { reviewer: Reviewer::Auto, .. })
    }) && !verdicts()
        .any(|verdict| matches!(verdict, ModuleVerdict::Deny(_) | ModuleVerdict::Failed(_)))
}

fn strictest(
    native: &[Ask],
    answers: &[Answer],
    autonomous: bool,
    Consent { approved, remembered: in_force }: Consent<'_>,
    is_cleared_by_judge: bool,
) -> Reviewed {
    // A remembered rule stands for a person's approval, which an autonomous run never accepts.
    let in_force = in_force.filter(|_| {
        !autonomous && native.is_empty() && can_be_remembered(answers, is_cleared_by_judge)
    });
    let (mut open, mut remembered) = (Vec::new(), Vec::new());
    for answer in answers {
        match &answer.verdict {
            ModuleVerdict::Allow => {}
            ModuleVerdict::RequireApproval { reviewer: Reviewer::Auto, .. }
                if is_cleared_by_judge => {}
            ModuleVerdict::Deny(reason) => {
                return Outcome::deny(Source::Policy, reason.clone()).into();
            }
            ModuleVerdict::Failed(reason) => {
                return Outcome::deny(Source::PolicyError, reason.clone()).into();
            }
            ModuleVerdict::RequireApproval { reason, reviewer, fallback, remember } => {
                let ask = Ask {
                    bundle: answer.bundle.clone(),
                    policy: answer.policy.clone(),
                    reason: reason.clone(),
                    reviewer: reviewer.clone(),
                    native: None,
                    remember: if in_force.is_some() { remember.clone() } else { Vec::new() },
                };
                if approved.iter().any(|earlier| earlier.covers(&ask)) {
                    continue;
                }
                match answering(&ask, in_force.unwrap_or_default()) {
                    Some(rules) => remembered.extend(rules.into_iter().cloned()),
                    None => open.push((ask, *fallback)),
                }
            }
        }
    }
    open.sort_by_key(|(ask, _)| ask.reviewer == Reviewer::Auto);

    let mut native =
        native.iter().filter(|ask| !approved.iter().any(|earlier| earlier.covers(ask))).peekable();
    if let Some(&first) = native.peek() {
        // A card is for one answerer. The others each get theirs when the gate runs again.
        let mut card: Vec<_> =
            native.filter(|ask| ask.answerer() == first.answerer()).cloned().collect();
        if first.answerer() == Some(&Answerer::Operator) {
            card.extend(open.into_iter().map(|(ask, _)| ask));
        }
        let outcome =
            Outcome::new(Verdict::RequireApproval, Source::Permission, first.reason.clone());
        return Reviewed { outcome, asks: card, remembered };
    }
    let by_policy = |verdict, reason| Outcome::new(verdict, Source::Policy, reason);
    let outcome = match open.first() {
        None if approved.is_empty() && remembered.is_empty() => {
            by_policy(Verdict::Allow, Reason::new("allowed", "no policy objects"))
        }
        None if approved.is_empty() => {
            let reason =
                Reason::new("remembered", "an approver's remembered rule allows this call");
            Outcome::reviewed(Verdict::Allow, Source::Approval, reason)
        }
        None => {
            let reason = Reason::new("approved", "an approver allowed this call");
            Outcome::reviewed(Verdict::Allow, Source::Approval, reason)
        }
        Some((first, _)) if autonomous => {
            match open.iter().find(|(_, fallback)| *fallback == Fallback::Deny) {
                Some((ask, _)) => fall_back(Verdict::Deny, "denied", &ask.reason),
                None => fall_back(Verdict::Allow, "allowed", &first.reason),
            }
        }
        Some((first, _)) => {
            let mut outcome = by_policy(Verdict::RequireApproval, first.reason.clone());
            let asks: Vec<_> = open.into_iter().map(|(ask, _)| ask).collect();
            outcome.remember = Ask::offered_rules(&asks);
            return Reviewed { outcome, asks, remembered };
        }
    };
    Reviewed { outcome, asks: Vec::new(), remembered }
}

fn fall_back(verdict: Verdict, done: &str, asked: &Reason) -> Outcome {
    let message =
        format!("{} (an autonomous run has no approver, so the call is {done})", asked.message);
    Outcome::reviewed(verdict, Source::Autonomy, Reason { code: asked.code.clone(), message })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Digest, RuleScope};

    const NOTHING: Consent<'_> = Consent { approved: &[], remembered: Some(&[]) };

    /// `ask:a:b` offers the rules `a` and `b`.
    fn answers(words: &str) -> Vec<Answer> {
        let answer = |word: &str| {
            let mut parts = word.split(':');
            let word = parts.next().unwrap();
            let reason = Reason { code: word.parse().unwrap(), message: String::new() };
            let ask = |reviewer, fallback| ModuleVerdict::RequireApproval {
                reason: reason.clone(),
                reviewer,
                fallback,
                remember: parts.clone().map(Into::into).collect(),
            };
            let anyone = Reviewer::ANY_APPROVER;
            Answer {
                bundle: Name::constant("bundle"),
                policy: word.parse().unwrap(),
                module: Digest::of(word),
                verdict: match word {
                    "allow" => ModuleVerdict::Allow,
                    "deny" => ModuleVerdict::Deny(reason.clone()),
                    "trap" => ModuleVerdict::Failed(reason.clone()),
                    "auto" => ask(Reviewer::Auto, Fallback::Deny),
                    "lenient" => ask(anyone, Fallback::Allow),
                    "two" => ask(Reviewer::Human { group: None, approvers: 2 }, Fallback::Deny),
                    _ => ask(anyone, Fallback::Deny),
                },
                fuel: 0,
                reads: Vec::new(),
                additions: Vec::new(),
                path_matches: Vec::new(),
                zone_reads: Vec::new(),
                row_reads: Vec::new(),
                history_reads: Vec::new(),
                result_counts: Vec::new(),
                redactions: Vec::new(),
            }
        };
        words.split(' ').map(answer).collect()
    }

    fn summary(Reviewed { outcome, asks, .. }: Reviewed) -> String {
        format!("{} {} {} {}", outcome.verdict, outcome.source, outcome.reason.code, asks.len())
    }

    #[test]
    fn the_strictest_answer_wins() {
        for (words, autonomous, expected) in [
            ("allow allow", false, "allow policy allowed 0"),
            ("allow ask deny", false, "deny policy deny 0"),
            ("ask trap allow", false, "deny policy_error trap 0"),
            ("auto allow ask", false, "require_approval policy ask 2"),
            ("allow auto", false, "require_approval policy auto 1"),
            ("lenient allow", true, "allow autonomy lenient 0"),
            ("lenient ask", true, "deny autonomy ask 0"),
            ("lenient deny", true, "deny policy deny 0"),
        ] {
            assert_eq!(
                summary(review(&[], &answers(words), autonomous, NOTHING, ("t", None))),
                expected,
                "{words}"
            );
        }
    }

    #[test]
    fn the_judge_answers_only_its_own_asks_and_lifts_no_denial() {
        use {Evaluated::*, Ruling::*};
        for (words, autonomous, ruling, expected, evaluated) in [
            ("auto allow", false, Allow, "allow judge judged_safe 0", Auto(Allow)),
            ("auto", false, Ask, "require_approval policy auto 1", Auto(Ask)),
            ("auto", false, Deny, "deny judge high_risk 0", Auto(Deny)),
            ("auto ask", false, Allow, "require_approval policy ask 1", AlwaysAsk),
            ("auto ask", false, Deny, "deny judge high_risk 0", Auto(Deny)),
            ("auto deny", false, Allow, "deny policy deny 0", Denied),
            ("ask", false, Allow, "require_approval policy ask 1", AlwaysAsk),
            ("auto", true, Allow, "allow judge judged_safe 0", Auto(Allow)),
            ("auto", true, Ask, "deny autonomy auto 0", Auto(Ask)),
            ("auto ask", true, Allow, "deny autonomy ask 0", AlwaysAsk),
            ("auto lenient", true, Deny, "deny judge high_risk 0", Auto(Deny)),
        ] {
            let reviewed = review(&[], &answers(words), autonomous, NOTHING, ("t", Some(ruling)));
            assert_eq!(reviewed.outcome.evaluated, Some(evaluated), "{words} {ruling}");
            assert_eq!(summary(reviewed), expected, "{words} {ruling}");
        }
    }

    #[test]
    fn a_rule_answers_only_an_ask_that_offers_it_and_lifts_no_denial() {
        let rule = |policy: &str| RuleInForce {
            id: Name::constant("rule"),
            bundle: Name::constant("bundle"),
            policy: policy.parse().unwrap(),
            text: "a".into(),
            scope: RuleScope::Run,
            by: Name::constant("ada"),
            at_ms: 0,
        };
        let rules = ["ask", "auto", "two"].map(rule);
        let consent = Consent { remembered: Some(&rules), ..NOTHING };
        for (words, autonomous, ruling, expected) in [
            ("ask:a allow", false, None, "allow approval remembered 0"),
            ("ask", false, None, "require_approval policy ask 1"),
            ("ask:b", false, None, "require_approval policy ask 1"),
            ("ask:a:b", false, None, "require_approval policy ask 1"),
            ("ask:a other:a", false, None, "require_approval policy other 1"),
            ("ask:a other", false, None, "require_approval policy ask 2"),
            ("two:a", false, None, "require_approval policy two 1"),
            ("ask:a deny", false, None, "deny policy deny 0"),
            ("ask:a trap", false, None, "deny policy_error trap 0"),
            ("ask:a", true, None, "deny autonomy ask 0"),
            ("auto:a", false, None, "require_approval policy auto 1"),
            ("auto:a", false, Some(Ruling::Ask), "require_approval policy auto 1"),
            ("auto:a ask:a", false, Some(Ruling::Deny), "deny judge high_risk 0"),
            ("auto ask:a", false, Some(Ruling::Allow), "allow approval remembered 0"),
        ] {
            let reviewed = review(&[], &answers(words), autonomous, consent, ("t", ruling));
            assert_eq!(summary(reviewed), expected, "{words} {ruling:?}");
        }
        let reserved = Consent { remembered: None, ..NOTHING };
        for (words, consent) in
            [("two:a", consent), ("auto:a", consent), ("ask:b other", consent), ("ask:a", reserved)]
        {
            let reviewed = review(&[], &answers(words), false, consent, ("t", None));
            assert!(reviewed.asks[0].remember.is_empty(), "{words}");
            assert!(reviewed.outcome.remember.is_empty(), "{words}");
        }
    }

    #[test]
    fn an_approval_covers_only_what_its_card_asked() {
        let card = review(&[], &answers("ask"), false, NOTHING, ("t", None)).asks;
        let consent = Consent { approved: &card, ..NOTHING };
        for (words, expected) in [
            ("ask", "allow approval approved 0"),
            ("allow", "allow approval approved 0"),
            ("ask deny", "deny policy deny 0"),
            ("ask other", "require_approval policy other 1"),
        ] {
            assert_eq!(
                summary(review(&[], &answers(words), false, consent, ("t", None))),
                expected,
                "{words}"
            );
        }
    }
}
