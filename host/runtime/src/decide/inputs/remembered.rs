//! The remembered rules that answer a call's asks. Only a call that asks, and offers rules, reads any.

use std::sync::Arc;

use lockgate_api::{Result, Settings};
use lockgate_gate::{Evaluation, Name, Observed, RuleInForce};

use super::{Assumed, object_cache::ObjectCache};
use crate::{
    calls::creator_and_invoker,
    decide::case::Case,
    objects::{ObjectValues, object_key},
    remembered::{RuleKey, StoredRule},
    runs::LiveRun,
    secrets::Keys,
};

pub struct RememberedInput<'a> {
    keys: &'a Keys,
    objects: &'a Arc<ObjectCache>,
    run: &'a LiveRun,
    /// Empty at first, because only the policies' answers say which rules to look for.
    rules: Vec<RuleInForce>,
}

impl<'a> RememberedInput<'a> {
    pub fn new(keys: &'a Keys, objects: &'a Arc<ObjectCache>, run: &'a LiveRun) -> Self {
        Self { keys, objects, run, rules: Vec::new() }
    }

    /// Finds which of the rules that an evaluation offers or relies on are in force. Also returns the
    /// objects that it read, which the commit must check.
    async fn rules_in_force(
        &self,
        tool: &str,
        evaluation: &Evaluation,
    ) -> Result<(Vec<RuleInForce>, ObjectValues)> {
        let (tenant, run) = (&self.run.tenant, &*self.run.frozen);
        let mut rules = RuleKey::offered(run, tool, &evaluation.asks);
        rules.extend(evaluation.remembered.iter().map(
            |RuleInForce { bundle, policy, text, .. }| RuleKey { run, bundle, policy, tool, text },
        ));
        if rules.is_empty() {
            return Ok(Default::default());
        }
        let mut wanted = Vec::new();
        for rule in rules {
            for scope in rule.scopes() {
                wanted.push((rule.id(self.keys, tenant, *scope)?, *scope, rule));
            }
        }
        // The order must not depend on which asks have been answered.
        wanted.sort_by(|(one, ..), (other, ..)| one.cmp(other));
        wanted.dedup_by(|(one, ..), (other, ..)| one == other);
        let keys = wanted.iter().map(|(id, ..)| object_key::<StoredRule>(tenant, id));
        let keys: Vec<_> = keys.chain([object_key::<Settings>(tenant, tenant)]).collect();
        let seen = self.objects.last_seen(&keys).await?;

        let has_bar = seen.get::<Settings>(tenant).is_none_or(|own| own.bar_self_approval);
        let is_barred = |by: &Name| has_bar && creator_and_invoker(run).any(|own| own == by);
        let in_force = wanted.into_iter().filter_map(|(id, scope, rule)| {
            let StoredRule { by, at_ms, .. } = seen.get(&id)?;
            let (bundle, policy, text) =
                (rule.bundle.clone(), rule.policy.clone(), rule.text.into());
            (!is_barred(&by)).then_some(RuleInForce { id, bundle, policy, text, scope, by, at_ms })
        });
        Ok((in_force.collect(), seen))
    }

    pub fn observe(&self, observed: &mut Observed) {
        observed.remembered.clone_from(&self.rules);
    }

    pub async fn assume(&mut self, case: &Case, evaluation: &Evaluation) -> Result<Assumed> {
        let (rules, seen) = if evaluation.asks.is_empty() && evaluation.remembered.is_empty() {
            Default::default()
        } else {
            Box::pin(self.rules_in_force(&case.call.tool, evaluation)).await?
        };
        if rules != self.rules {
            self.rules = rules;
            return Ok(Assumed::Outdated);
        }
        Ok(if seen.0.is_empty() { Assumed::Nothing } else { self.objects.unchanged(seen) })
    }
}
