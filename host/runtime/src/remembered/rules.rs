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

/// The part that is sealed. Under a pattern, the agent chose the tool's name too.
#[derive(Serialize, Deserialize)]
struct Wording {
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
        let items = rows.into_iter().map(|(id, row)| self.open_rule(tenant, id, row));
        Ok(RulePage { items: items.collect::<Result<_>>()?, next })
    }

    /// Removes a rule. From the next call on, in live runs too, its ask is put to a person again.
    pub async fn remove_remembered(&self, caller: &Caller, id: &Name) -> Result<RememberedRule> {
        let mut edit = self.objects.edit(&caller.tenant, caller.may(Action::ChangeRules)?).await?;
        let row = edit.tx.object(RULE_KIND, id.as_str()).await?;
        let row = row.ok_or(Error::NotFound("remembered rule"))?;
        let rule = self.open_rule(&caller.tenant, id.clone(), row)?;
        edit.set::<StoredRule>(id, None, None).await?;
        edit.tx.commit().await?;
        Ok(rule)
    }

    /// Stores all of the rules or none, for someone who is known to be allowed to.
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
            let wording = Wording { tool: rule.tool.into(), text: rule.text.into() };
            let plain = serde_json::to_vec(&wording).map_err(Error::damaged)?;
            let sealed = self.keys.seal(&seal_context(tenant, &id), &plain)?;
            edit.set(&id, Some(&stored), Some(sealed)).await?;
            remembered.push(shown(id, stored, wording));
        }
        edit.tx.commit().await?;
        Ok(remembered)
    }

    /// Removes the rules for one run alone whose run has ended, or that are older than `cutoff_ms`.
    /// With no `run`, it looks at all of the tenant's.
    pub(crate) async fn remove_spent_rules(
        &self,
        tenant: &Name,
        run: Option<&RunId>,
        cutoff_ms: u64,
    ) -> Result<()> {
        let mut spent = Vec::new();
        for rule in self.store.run_rules(tenant, run).await? {
            if rule.has_run_ended || StoredRule::read(&rule.value)?.at_ms < cutoff_ms {
                spent.push(rule.name);
            }
        }
        if spent.is_empty() {
            return Ok(());
        }
        let mut edit = self.objects.edit(tenant, &Name::constant(ITSELF)).await?;
        for id in &spent {
            edit.set::<StoredRule>(id, None, None).await?;
        }
        Ok(edit.tx.commit().await?)
    }

    fn open_rule(&self, tenant: &Name, id: Name, row: ObjectRecord) -> Result<RememberedRule> {
        let plain =
            self.keys.unseal(&seal_context(tenant, &id), &row.secret.unwrap_or_default())?;
        let wording = serde_json::from_slice(&plain).map_err(Error::damaged)?;
        Ok(shown(id, StoredRule::read(&row.value)?, wording))
    }
}

fn seal_context(tenant: &Name, id: &Name) -> Vec<u8> {
    [RULE_KIND, tenant.as_str(), id.as_str()].join("/").into_bytes()
}

fn shown(id: Name, stored: StoredRule, Wording { tool, text }: Wording) -> RememberedRule {
    let StoredRule { bundle, policy, scope, run_id, project, by, at_ms } = stored;
    RememberedRule::new(id, text, tool, bundle, policy, scope, run_id, project, by, at_ms)
}
