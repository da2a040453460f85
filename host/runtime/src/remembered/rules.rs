//! The remembered rules. Each is one of its tenant's objects, so every change is in the audit log.

use std::sync::Arc;

use lockgate_api::{Error, Project, RememberedRule, Result, RulePage};
use lockgate_gate::{Name, RuleScope, RunId};
use lockgate_store::{ObjectRecord, RULE_KIND, Store};
use serde::{Deserialize, Serialize};

use super::key::RuleKey;
use crate::{
    identity::{Action, Caller, ITSELF},
    objects::{OBJECTS_IN_A_PAGE, Object, Objects},
    secrets::Keys,
};

/// Stores, lists and removes remembered rules.
pub struct RememberedRules {
    store: Arc<Store>,
    keys: Arc<Keys>,
    objects: Arc<Objects>,
}

/// The part of a rule that the audit log may hold.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredRule {
    bundle: Name,
    policy: Name,
    scope: RuleScope,
    run_id: RunId,
    project: Option<Project>,
    pub by: Name,
    pub at_ms: u64,
}

/// The part of a rule that an agent may have chosen. That includes a tool's name, under a pattern.
#[derive(Serialize, Deserialize)]
struct SealedPart {
    tool: String,
    text: String,
}

impl Object for StoredRule {
    const KIND: &str = RULE_KIND;
}

impl RememberedRules {
    pub(crate) fn new(store: &Arc<Store>, keys: &Arc<Keys>, objects: &Arc<Objects>) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            objects: Arc::clone(objects),
        })
    }

    /// A page of the tenant's remembered rules.
    pub async fn remembered(&self, caller: &Caller, after: Option<&Name>) -> Result<RulePage> {
        caller.may(Action::SeeRules)?;
        let (tenant, after) = (&caller.tenant, after.map_or("", Name::as_str));
        let rows = self.store.object_records(tenant, RULE_KIND, after, OBJECTS_IN_A_PAGE).await?;
        let last = rows.last().filter(|_| rows.len() as u64 == OBJECTS_IN_A_PAGE);
        let next = last.map(|(id, _)| id.clone());
        let items = rows.into_iter().map(|(id, row)| self.unseal_rule(tenant, id, row));
        Ok(RulePage { items: items.collect::<Result<_>>()?, next })
    }

    /// Removes a rule. From the next call on, in live runs too, its ask is put to a person again.
    pub async fn remove_remembered(&self, caller: &Caller, id: &Name) -> Result<RememberedRule> {
        let mut edit = self.objects.edit(&caller.tenant, caller.may(Action::ChangeRules)?).await?;
        let row = edit.tx.object(RULE_KIND, id.as_str()).await?;
        let row = row.ok_or(Error::NotFound("remembered rule"))?;
        let rule = self.unseal_rule(&caller.tenant, id.clone(), row)?;
        edit.set::<StoredRule>(id, None, None).await?;
        edit.tx.commit().await?;
        Ok(rule)
    }

    /// Stores all of the rules or none, and checks no role.
    pub(crate) async fn remember(
        &self,
        tenant: &Name,
        by: &Name,
        rules: &[RuleKey<'_>],
        scope: RuleScope,
    ) -> Result<Vec<RememberedRule>> {
        let mut edit = self.objects.edit(tenant, by).await?;
        let mut remembered: Vec<RememberedRule> = Vec::new();
        for rule in rules {
            let id = rule.id(&self.keys, tenant, scope)?;
            if remembered.iter().any(|earlier| earlier.id == id) {
                continue;
            }
            let stored = StoredRule {
                bundle: rule.bundle.clone(),
                policy: rule.policy.clone(),
                scope,
                run_id: rule.run.id.clone(),
                project: Project::of(rule.run).filter(|_| scope == RuleScope::Project),
                by: by.clone(),
                at_ms: edit.now_ms,
            };
            let sealed_part = SealedPart { tool: rule.tool.into(), text: rule.text.into() };
            let plain = serde_json::to_vec(&sealed_part).map_err(Error::damaged)?;
            let sealed = self.keys.seal(&seal_context(tenant, &id), &plain)?;
            edit.set(&id, Some(&stored), Some(sealed)).await?;
            remembered.push(join_parts(id, stored, sealed_part));
        }
        edit.tx.commit().await?;
        Ok(remembered)
    }

    /// Removes the run-scoped rules whose run has ended, or that are older than `cutoff_ms`.
    /// With no `run`, it looks at every run of the tenant.
    pub(crate) async fn remove_spent_rules(
        &self,
        tenant: &Name,
        run: Option<&RunId>,
        cutoff_ms: u64,
    ) -> Result<()> {
        let mut expired = Vec::new();
        for rule in self.store.run_rules(tenant, run).await? {
            if rule.has_run_ended || StoredRule::read(&rule.value)?.at_ms < cutoff_ms {
                expired.push(rule.name);
            }
        }
        if expired.is_empty() {
            return Ok(());
        }
        let mut edit = self.objects.edit(tenant, &Name::constant(ITSELF)).await?;
        for id in &expired {
            edit.set::<StoredRule>(id, None, None).await?;
        }
        Ok(edit.tx.commit().await?)
    }

    fn unseal_rule(&self, tenant: &Name, id: Name, row: ObjectRecord) -> Result<RememberedRule> {
        let sealed = row.secret.ok_or_else(|| Error::damaged("a remembered rule has no text"))?;
        let plain = self.keys.unseal(&seal_context(tenant, &id), &sealed)?;
        let sealed_part = serde_json::from_slice(&plain).map_err(Error::damaged)?;
        Ok(join_parts(id, StoredRule::read(&row.value)?, sealed_part))
    }
}

fn seal_context(tenant: &Name, id: &Name) -> Vec<u8> {
    [RULE_KIND, tenant.as_str(), id.as_str()].join("/").into_bytes()
}

fn join_parts(
    id: Name,
    stored: StoredRule,
    SealedPart { tool, text }: SealedPart,
) -> RememberedRule {
    let StoredRule { bundle, policy, scope, run_id, project, by, at_ms } = stored;
    RememberedRule::new(id, text, tool, bundle, policy, scope, run_id, project, by, at_ms)
}
