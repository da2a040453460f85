//! Stage 6: the strictest answer wins. An ask goes to the judge if it names that, and what the judge
//! leaves open goes to a person or to its fallback.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Answer, Evaluated, Fallback, ModuleVerdict, Name, Outcome, Reason, Reviewer, Ruling, Source,
    Verdict, permission_denied,
    permissions::{Answerer, NativeAsk},
};

/// A request for approval, by one module or by the permissions stage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ask {
    pub bundle: Name,
    pub policy: Name,
    pub reason: Reason,
    pub reviewer: Reviewer,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<NativeAsk>,
}

impl Ask {
    /// Whoever sits at the agent's prompt is one person, in no group.
    pub fn can_be_handed_over(&self) -> bool {
        self.native.is_none() && !self.reviewer.is_restricted()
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

/// The outcome, and the asks that a card must show if it is `require_approval`. With no `ruling`,
/// it is as if the judge had asked.
pub(crate) fn review(
    native: &[Ask],
    answers: &[Answer],
    autonomous: bool,
    approved: &[Ask],
    (tool, ruling): (&str, Option<Ruling>),
) -> (Outcome, Vec<Ask>) {
    let ruling = is_for_the_judge(answers).then(|| ruling.unwrap_or(Ruling::Ask));
    let judged = |verdict, reason| Outcome {
        evaluated: ruling.map(Evaluated::Auto),
        ..Outcome::reviewed(verdict, Source::Judge, reason)
    };
    if ruling == Some(Ruling::Deny) {
        return (
            judged(Verdict::Deny, Reason::new("high_risk", permission_denied(tool))),
            Vec::new(),
        );
    }
    let is_cleared = ruling == Some(Ruling::Allow);
    let (mut outcome, asks) = strictest(native, answers, autonomous, approved, is_cleared);
    match outcome.evaluated {
        Some(Evaluated::AlwaysAllow) if is_cleared => {
            outcome = judged(
                Verdict::Allow,
                Reason::new("judged_safe", "the judge found that this call serves the task"),
            );
        }
        Some(Evaluated::AlwaysAsk) if ruling == Some(Ruling::Ask) => {
            outcome.evaluated = Some(Evaluated::Auto(Ruling::Ask))
        }
        _ => {}
    }
    (outcome, asks)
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
    approved: &[Ask],
    is_cleared_by_judge: bool,
) -> (Outcome, Vec<Ask>) {
    let mut open = Vec::new();
    for answer in answers {
        match &answer.verdict {
            ModuleVerdict::Allow => {}
            ModuleVerdict::RequireApproval { reviewer: Reviewer::Auto, .. }
                if is_cleared_by_judge => {}
            ModuleVerdict::Deny(reason) => {
                return (Outcome::deny(Source::Policy, reason.clone()), Vec::new());
            }
            ModuleVerdict::Failed(reason) => {
                return (Outcome::deny(Source::PolicyError, reason.clone()), Vec::new());
            }
            ModuleVerdict::RequireApproval { reason, reviewer, fallback } => {
                let ask = Ask {
                    bundle: answer.bundle.clone(),
                    policy: answer.policy.clone(),
                    reason: reason.clone(),
                    reviewer: reviewer.clone(),
                    native: None,
                };
                if !approved.iter().any(|earlier| earlier.covers(&ask)) {
                    open.push((ask, *fallback));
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
        return (
            Outcome::new(Verdict::RequireApproval, Source::Permission, first.reason.clone()),
            card,
        );
    }
    let by_policy = |verdict, reason| Outcome::new(verdict, Source::Policy, reason);
    let outcome = match open.first() {
        None if approved.is_empty() => {
            by_policy(Verdict::Allow, Reason::new("allowed", "no policy objects"))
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
            let outcome = by_policy(Verdict::RequireApproval, first.reason.clone());
            return (outcome, open.into_iter().map(|(ask, _)| ask).collect());
        }
    };
    (outcome, Vec::new())
}

fn fall_back(verdict: Verdict, done: &str, asked: &Reason) -> Outcome {
    let message =
        format!("{} (an autonomous run has no approver, so the call is {done})", asked.message);
    Outcome::reviewed(verdict, Source::Autonomy, Reason { code: asked.code.clone(), message })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Digest;

    fn answers(words: &str) -> Vec<Answer> {
        let answer = |word: &str| {
            let reason = Reason { code: word.parse().unwrap(), message: String::new() };
            let ask = |reviewer, fallback| ModuleVerdict::RequireApproval {
                reason: reason.clone(),
                reviewer,
                fallback,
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
                    _ => ask(anyone, Fallback::Deny),
                },
                fuel: 0,
                reads: Vec::new(),
                additions: Vec::new(),
                path_matches: Vec::new(),
            }
        };
        words.split(' ').map(answer).collect()
    }

    fn summary((outcome, asks): (Outcome, Vec<Ask>)) -> String {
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
                summary(review(&[], &answers(words), autonomous, &[], ("t", None))),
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
            let reviewed = review(&[], &answers(words), autonomous, &[], ("t", Some(ruling)));
            assert_eq!(reviewed.0.evaluated, Some(evaluated), "{words} {ruling}");
            assert_eq!(summary(reviewed), expected, "{words} {ruling}");
        }
    }

    #[test]
    fn an_approval_covers_only_what_its_card_asked() {
        let (_, card) = review(&[], &answers("ask"), false, &[], ("t", None));
        for (words, expected) in [
            ("ask", "allow approval approved 0"),
            ("allow", "allow approval approved 0"),
            ("ask deny", "deny policy deny 0"),
            ("ask other", "require_approval policy other 1"),
        ] {
            assert_eq!(
                summary(review(&[], &answers(words), false, &card, ("t", None))),
                expected,
                "{words}"
            );
        }
    }
}
