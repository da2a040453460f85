//! Finds the rules in force for a call. Only one that asks, and offers rules, pays for this.

use lockgate_gate::{Evaluation, Name, RuleInForce};

use super::{RuleKey, rules::StoredRule};
use crate::{
    Lockgate, Result, Settings,
    runs::LiveRun,
    votes::own_people,
    watched::{self, Seen},
};

impl Lockgate {
    /// Those in force among the rules that an evaluation offers or relies on, and all that was read
    /// to find them, which the commit must check.
    pub(crate) async fn recall(
        &self,
        run: &LiveRun,
        tool: &str,
        evaluation: &Evaluation,
    ) -> Result<(Vec<RuleInForce>, Seen)> {
        let (tenant, run) = (&run.tenant, &*run.frozen);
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
                wanted.push((rule.id(&self.0.keys, tenant, *scope)?, *scope, rule));
            }
        }
        // The order must not depend on which asks have been answered.
        wanted.sort_by(|(one, ..), (other, ..)| one.cmp(other));
        wanted.dedup_by(|(one, ..), (other, ..)| one == other);
        let keys = wanted.iter().map(|(id, ..)| watched::key::<StoredRule>(tenant, id));
        let keys: Vec<_> = keys.chain([watched::key::<Settings>(tenant, tenant)]).collect();
        let seen = Box::pin(self.last_seen(&keys)).await?;

        let has_bar = seen.get::<Settings>(tenant).is_none_or(|own| own.bar_self_approval);
        let is_barred = |by: &Name| has_bar && own_people(run).any(|own| own == by);
        let in_force = wanted.into_iter().filter_map(|(id, scope, rule)| {
            let StoredRule { by, at_ms, .. } = seen.get(&id)?;
            let (bundle, policy, text) =
                (rule.bundle.clone(), rule.policy.clone(), rule.text.into());
            (!is_barred(&by)).then_some(RuleInForce { id, bundle, policy, text, scope, by, at_ms })
        });
        Ok((in_force.collect(), seen))
    }
}
