//! `builtin:cedar`: a policy whose settings are Cedar policies. `docs/rego-and-cedar.md` has its request.

#![cfg(target_arch = "wasm32")]

mod annotations;
mod request;

use std::collections::BTreeMap;

use cedar_policy::{Authorizer, Decision, Entities, PolicyId, PolicySet};
use lockgate_policy::{Approval, Call, Configure, Context, Fallback, Policy, Result, Verdict};
use miette::Diagnostic;

use crate::{annotations::Notes, request::Requests};

struct Cedar {
    policies: PolicySet,
    /// With each policy's place in the file.
    notes: BTreeMap<PolicyId, (usize, Notes)>,
    requests: Requests,
    authorizer: Authorizer,
    entities: Entities,
}

impl Configure for Cedar {
    fn configure(settings: &[u8]) -> Result<Self> {
        let line_at =
            |offset: usize| settings[..offset.min(settings.len())].split(|b| *b == b'\n').count();
        let text = std::str::from_utf8(settings)
            .map_err(|error| format!("line {}: not UTF-8 text", line_at(error.valid_up_to())))?;
        // As long as the mark, so that offsets stay the same.
        let text =
            text.strip_prefix('\u{feff}').map_or_else(|| text.into(), |rest| format!("   {rest}"));
        let policies: PolicySet = text.parse().map_err(|errors: cedar_policy::ParseErrors| {
            let label = errors.labels().and_then(|mut labels| labels.next());
            let hint =
                label.as_ref().and_then(|label| label.label()).map(|hint| format!(" ({hint})"));
            let line = line_at(label.map_or(0, |label| label.offset()));
            format!("line {line}: {errors}{}", hint.unwrap_or_default())
        })?;
        if policies.templates().next().is_some() || policies.is_empty() {
            return Err(
                "expected at least one policy, and no templates, since nothing links them".into()
            );
        }
        let mut notes = BTreeMap::new();
        for policy in policies.policies() {
            let place = policy.id().to_string().trim_start_matches("policy").parse().unwrap_or(0);
            let read = Notes::read(policy, place).map_err(|problem| {
                let source = policy.to_string();
                format!("line {}: {problem}", line_at(text.find(source.trim()).unwrap_or(0)))
            })?;
            notes.insert(policy.id().clone(), (place, read));
        }
        let (requests, authorizer) = (Requests::new(&text)?, Authorizer::new());
        let cedar = Self { policies, notes, requests, authorizer, entities: Entities::empty() };
        // Cedar builds its tables on first use. This leaves them in the snapshot.
        cedar.authorizer.is_authorized(
            &cedar.requests.warm_up()?,
            &cedar.policies,
            &cedar.entities,
        );
        Ok(cedar)
    }
}

impl Policy for Cedar {
    fn evaluate(&self, call: &Call, context: &mut Context) -> Result<Verdict> {
        let request = self.requests.of(call, context)?;
        let response = self.authorizer.is_authorized(&request, &self.policies, &self.entities);
        // Cedar itself skips a policy that errors, even a `forbid`.
        if let Some(error) = response.diagnostics().errors().map(ToString::to_string).min() {
            return Err(error.into());
        }
        let mut reasons: Vec<_> =
            response.diagnostics().reason().filter_map(|id| self.notes.get(id)).collect();
        reasons.sort_by_key(|(place, _)| place);
        let reasons = reasons.iter().map(|(_, notes)| notes);
        if response.decision() == Decision::Deny {
            return Ok(match reasons.into_iter().next() {
                Some(forbid) => Verdict::deny(forbid.code, &forbid.message),
                None => Verdict::deny("no_permit", "no Cedar policy permits this call"),
            });
        }
        let asks: Vec<_> = reasons.filter(|permit| permit.asks).collect();
        let Some(first) = asks.first() else { return Ok(Verdict::Allow) };
        if asks.iter().any(|other| other.reviewer != first.reviewer) {
            return Err("the asks of one call name different reviewers".into());
        }
        let is_lenient = asks.iter().all(|ask| ask.fallback == Fallback::Allow);
        // Remembering the others' rules must not answer an ask that offers none.
        let rules: Option<Vec<&str>> = asks.iter().map(|ask| ask.remember.as_deref()).collect();
        let approval = Approval::new(first.code, &first.message)
            .reviewer(first.reviewer.clone())
            .remember(rules.unwrap_or_default())
            .approvers(asks.iter().map(|ask| ask.approvers).fold(1, u32::max));
        Ok(approval.fallback(if is_lenient { Fallback::Allow } else { Fallback::Deny }).into())
    }
}

lockgate_policy::export!(Cedar);
