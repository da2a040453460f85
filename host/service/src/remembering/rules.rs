//! The remembered rules. Each is one of its tenant's objects, so every change is in the audit log.

use lockgate_gate::{Name, RuleScope, RunId};
use lockgate_store::{ObjectRecord, RULE_KIND};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Project, RuleKey};
use crate::{
    Caller, Error, Lockgate, Object, Result,
    access::{Action, ITSELF},
    admin::OBJECTS_IN_A_PAGE,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RememberedRule {
    pub id: Name,
    /// As the policy offered it.
    pub text: String,
    pub tool: String,
    pub bundle: Name,
    pub policy: Name,
    pub scope: RuleScope,
    /// The run whose ask it was taken from. With the scope `run`, it holds there alone.
    pub run_id: RunId,
    /// Null with the scope `run`.
    pub project: Option<Project>,
    pub by: Name,
    pub at_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RulePage {
    /// In order of id.
    pub items: Vec<RememberedRule>,
    /// Null on the last page.
    pub next: Option<Name>,
}

/// The part of a rule that the audit log may hold.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRule {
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

impl RememberedRule {
    fn new(id: Name, stored: StoredRule, Wording { tool, text }: Wording) -> Self {
        let StoredRule { bundle, policy, scope, run_id, project, by, at_ms } = stored;
        Self { id, text, tool, bundle, policy, scope, run_id, project, by, at_ms }
    }
}

impl Lockgate {
    /// A page of the tenant's remembered rules.
    pub async fn remembered(&self, caller: &Caller, after: Option<&Name>) -> Result<RulePage> {
        caller.may(Action::SeeRules)?;
        let (tenant, after) = (&caller.tenant, after.map_or("", Name::as_str));
        let rows = self.0.store.object_records(tenant, RULE_KIND, after, OBJECTS_IN_A_PAGE).await?;
        let last = rows.last().filter(|_| rows.len() as u64 == OBJECTS_IN_A_PAGE);
        let next = last.map(|(id, _)| id.clone());
        let items = rows.into_iter().map(|(id, row)| self.open_rule(tenant, id, row));
        Ok(RulePage { items: items.collect::<Result<_>>()?, next })
    }

    /// Removes a rule. From the next call on, in live runs too, its ask is put to a person again.
    pub async fn remove_remembered(&self, caller: &Caller, id: &Name) -> Result<RememberedRule> {
        let mut edit = self.edit_as(&caller.tenant, caller.may(Action::ChangeRules)?).await?;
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
        let mut edit = self.edit_as(tenant, by).await?;
        let mut remembered: Vec<RememberedRule> = Vec::new();
        for rule in rules {
            let id = rule.id(&self.0.keys, tenant, scope)?;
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
            let sealed = self.0.keys.seal(&place(tenant, &id), &plain)?;
            edit.set(&id, Some(&stored), Some(sealed)).await?;
            remembered.push(RememberedRule::new(id, stored, wording));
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
        for rule in self.0.store.run_rules(tenant, run).await? {
            if rule.has_run_ended || StoredRule::read(&rule.value)?.at_ms < cutoff_ms {
                spent.push(rule.name);
            }
        }
        if spent.is_empty() {
            return Ok(());
        }
        let mut edit = self.edit_as(tenant, &Name::constant(ITSELF)).await?;
        for id in &spent {
            edit.set::<StoredRule>(id, None, None).await?;
        }
        Ok(edit.tx.commit().await?)
    }

    fn open_rule(&self, tenant: &Name, id: Name, row: ObjectRecord) -> Result<RememberedRule> {
        let plain = self.0.keys.unseal(&place(tenant, &id), &row.secret.unwrap_or_default())?;
        let wording = serde_json::from_slice(&plain).map_err(Error::damaged)?;
        Ok(RememberedRule::new(id, StoredRule::read(&row.value)?, wording))
    }
}

fn place(tenant: &Name, id: &Name) -> Vec<u8> {
    [RULE_KIND, tenant.as_str(), id.as_str()].join("/").into_bytes()
}
