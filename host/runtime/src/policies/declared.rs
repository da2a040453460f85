//! What a pushed bundle declares besides its policies: its tools, and the tables that it reads.

use lockgate_api::{BundleContract, ConflictKind, Error, Result, Table};
use lockgate_gate::{BundleRef, Digest, Name, ToolSet};
use lockgate_store::BundleRecord;

use super::{bundles::Bundles, names::Pointer};
use crate::identity::{Action, Caller};

impl Bundles {
    /// The tools in a bundle's `tools.json`. A token bound to a profile has that profile's instead.
    pub async fn contract(&self, caller: &Caller, name_or_digest: &str) -> Result<BundleContract> {
        caller.may(Action::ListBundles)?;
        if caller.person().is_none() {
            return Err(Error::Forbidden("this token's tools are those of its profile".into()));
        }
        let record = self.find_for_run(&caller.tenant, name_or_digest).await?;
        let text = self.catalog.stored_contract(&caller.tenant, record.contract).await?;
        let tools = text.as_deref().map(ToolSet::array_in).transpose().map_err(Error::damaged)?;
        Ok(BundleContract { tools })
    }

    /// As [`Bundles::find_bundle`], but if a name is waiting for tables, the error names them.
    pub(crate) async fn find_for_run(&self, tenant: &Name, wanted: &str) -> Result<BundleRecord> {
        let found = self.find_bundle(tenant, wanted).await;
        if let (Err(Error::NotFound(_)), Ok(name)) = (&found, wanted.parse())
            && let Some(latest) = self.store.bundles_named(tenant, &name, 1).await?.pop()
        {
            self.require_tables(tenant, &latest.bundle).await?;
        }
        found
    }

    /// Refuses a bundle whose lookups would all deny.
    pub(super) async fn require_tables(&self, tenant: &Name, bundle: &BundleRef) -> Result<()> {
        let missing = self.declared_tables(tenant, bundle.digest, |table| table.is_none()).await?;
        let problem = match missing.as_slice() {
            [] => return Ok(()),
            [table] => format!(
                "the table `{table}`, which is missing: load it with `lockgate data put {table} FILE`"
            ),
            tables => format!(
                "the tables {}, which are missing: load each with `lockgate data put NAME FILE`",
                listed(tables)
            ),
        };
        let problem = format!("`{}` declares {problem}", bundle.name);
        Err(Error::conflict(ConflictKind::TableMissing, problem))
    }

    /// Those of a bundle's tables that are missing or too old.
    pub(super) async fn tables_lacking(&self, tenant: &Name, digest: Digest) -> Result<Vec<Name>> {
        let now_ms = self.clock.now_ms();
        self.declared_tables(tenant, digest, |table| table.is_none_or(|it| it.is_too_old(now_ms)))
            .await
    }

    /// Fails if the table exists and an active bundle declares it, so that deleting it would deny calls.
    pub async fn require_table_unused(&self, caller: &Caller, table: &Name) -> Result<()> {
        caller.may(Action::Administer)?;
        let (tenant, mut users) = (&caller.tenant, Vec::new());
        self.objects.object::<Table>(tenant, table).await?.ok_or(Error::NotFound("table"))?;
        for named in self.objects.page::<Pointer>(tenant, None, u64::MAX).await?.items {
            let manifest = self.catalog.stored_manifest(tenant, named.value.digest).await?;
            users.extend(manifest.tables.contains(table).then_some(named.name));
        }
        if users.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "the active version of {} declares `{table}`, and each call that looks a key up in it \
             would be denied; to delete it all the same, force it (--force)",
            listed(&users)
        );
        Err(Error::Conflict(problem.into()))
    }

    async fn declared_tables(
        &self,
        tenant: &Name,
        digest: Digest,
        is_wanted: impl Fn(Option<Table>) -> bool,
    ) -> Result<Vec<Name>> {
        let mut wanted = Vec::new();
        for name in self.catalog.stored_manifest(tenant, digest).await?.tables {
            if is_wanted(self.objects.object(tenant, &name).await?) {
                wanted.push(name);
            }
        }
        Ok(wanted)
    }
}

fn listed(names: &[Name]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
