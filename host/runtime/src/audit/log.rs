//! Appends the heads of chains to each tenant's log, and signs checkpoints.

use std::{collections::BTreeMap, sync::Arc};

use lockgate_api::{Error, LogKeys, Result};
use lockgate_gate::{Name, RunId};
use lockgate_ledger::{Frontier, LogEntry, LogKey};
use lockgate_store::{LogRecord, LogRow, LoggedRun, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    identity::{Action, Caller},
    objects::{Edit, Objects},
    runs::Runs,
    secrets::Keys,
};

/// This is small enough that decisions never wait long for SQLite's one writer.
const RUNS_IN_A_COMMIT: usize = 512;

/// Each tenant's signed log, and its log of administrative changes.
pub struct AuditLog {
    pub(super) store: Arc<Store>,
    keys: Arc<Keys>,
    objects: Arc<Objects>,
    runs: Arc<Runs>,
    /// Held while new events are logged, so that whoever asks next finds them in the log.
    logging: tokio::sync::Mutex<()>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LogState {
    origin: String,
    pub tree: Frontier,
    retired: Vec<String>,
    pub checkpoint: String,
    pub last_audit_entry: u64,
}

pub(super) struct Log {
    pub key: LogKey,
    pub state: LogState,
    pub audit_seq: u64,
    sealed_key: Vec<u8>,
}

impl AuditLog {
    pub(crate) fn new(
        store: &Arc<Store>,
        keys: &Arc<Keys>,
        objects: &Arc<Objects>,
        runs: &Arc<Runs>,
    ) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            keys: Arc::clone(keys),
            objects: Arc::clone(objects),
            runs: Arc::clone(runs),
            logging: Default::default(),
        })
    }

    pub async fn log_keys(&self, caller: &Caller) -> Result<LogKeys> {
        caller.may(Action::Export)?;
        Ok(self.log_of(&caller.tenant).await?.keys())
    }

    /// The latest checkpoint, after logging what this replica has recorded.
    pub async fn checkpoint(&self, caller: &Caller) -> Result<String> {
        caller.may(Action::Export)?;
        self.log_new_events().await?;
        Ok(self.log_of(&caller.tenant).await?.state.checkpoint)
    }

    /// Signs the log with a new key from now on. The old one is destroyed, and its public half stays
    /// listed.
    pub async fn rotate_log_key(&self, caller: &Caller) -> Result<LogKeys> {
        let tenant = &caller.tenant;
        let mut edit = self.objects.edit(tenant, caller.may(Action::Administer)?).await?;
        let old = self.log_within(&mut edit, tenant).await?;
        let mut log = self.with_new_key(tenant, old.state, old.audit_seq)?;
        log.state.retired.push(old.key.verifier().to_string());
        let keys = log.keys();
        edit.set(tenant, Some(&keys), None).await?;
        self.append(edit, tenant, log, &[]).await?;
        Ok(keys)
    }

    /// Logs the runs that this replica has added to, and every tenant's audit log.
    pub(crate) async fn log_new_events(&self) -> Result<()> {
        let (store, _guard) = (&self.store, self.logging.lock().await);
        // If this fails or is cancelled, the runs go back on the store's list, to be logged next time.
        struct Unlogged<'a> {
            from: &'a Store,
            runs: Vec<RunId>,
        }
        impl Drop for Unlogged<'_> {
            fn drop(&mut self) {
                self.from.note_grown_runs(self.runs.drain(..));
            }
        }
        let mut unlogged =
            Unlogged { from: store, runs: store.take_grown_runs().into_iter().collect() };
        let mut by_tenant: BTreeMap<_, Vec<_>> = store
            .tenants_with_unlogged_audit()
            .await?
            .into_iter()
            .map(|tenant| (tenant, Vec::new()))
            .collect();
        for id in &unlogged.runs {
            if let Some(run) = self.runs.find(id).await? {
                by_tenant.entry(run.tenant.clone()).or_default().push(id.clone());
            }
        }
        self.log_each(by_tenant).await.map(|()| unlogged.runs.clear())
    }

    /// Logs the events that other replicas have not logged yet, or that a crash left unlogged.
    pub(crate) async fn log_missed_runs(&self, only: Option<&Name>) -> Result<()> {
        let (mut from, mut logged) = (0, Ok(()));
        loop {
            let runs = self.store.find_unlogged_runs(from, RUNS_IN_A_COMMIT as u64).await?;
            let Some((_, last)) = runs.last() else { return logged };
            from = last.number + 1;
            let mut by_tenant = BTreeMap::<_, Vec<_>>::new();
            for (tenant, run) in
                runs.into_iter().filter(|(tenant, _)| only.is_none_or(|only| only == tenant))
            {
                by_tenant.entry(tenant).or_default().push(run.id);
            }
            logged = logged.and(self.log_each(by_tenant).await);
        }
    }

    /// Logs each tenant's runs. One tenant's damaged log does not stop the others'.
    async fn log_each(&self, by_tenant: BTreeMap<Name, Vec<RunId>>) -> Result<()> {
        let mut logged = Ok(());
        for (tenant, mut runs) in by_tenant {
            runs.sort();
            logged = logged.and(self.log_runs(&tenant, &runs).await);
        }
        logged
    }

    /// Logs the heads of these runs, and that of the audit log even if there are no runs.
    pub(super) async fn log_runs(&self, tenant: &Name, runs: &[RunId]) -> Result<()> {
        for batch in runs.chunks(RUNS_IN_A_COMMIT).chain(runs.is_empty().then_some(runs)) {
            let mut edit = self.objects.edit(tenant, &Name::constant("lockgate")).await?;
            let log = self.log_within(&mut edit, tenant).await?;
            self.append(edit, tenant, log, batch).await?;
        }
        Ok(())
    }

    pub(super) async fn log_of(&self, tenant: &Name) -> Result<Log> {
        if self.store.log(tenant).await?.is_none() {
            self.log_runs(tenant, &[]).await?;
        }
        self.open_log(
            tenant,
            self.store.log(tenant).await?.ok_or_else(|| Error::damaged("a tenant has no log"))?,
        )
    }

    async fn append(&self, mut edit: Edit, tenant: &Name, log: Log, runs: &[RunId]) -> Result<()> {
        let (Log { key, mut state, audit_seq, sealed_key }, at_ms) = (log, edit.now_ms);
        let (mut entries, mut logged_runs) = (Vec::new(), Vec::new());
        let mut add = |entry: LogEntry, after_seq: u64| {
            let (number, body) =
                (state.tree.size(), serde_json::to_string(&entry).map_err(Error::damaged)?);
            let hashes = state.tree.append(&body).map_err(Error::damaged)?;
            entries.push((LogRow { number, body, after_seq }, hashes));
            Ok::<_, Error>(number)
        };
        let audit = edit.tx.audit_head();
        if audit.seq > audit_seq {
            state.last_audit_entry =
                add(LogEntry::AuditHead { at_ms, seq: audit.seq, hash: audit.head }, audit_seq)?;
        }
        for grown in edit.tx.unlogged_runs(runs).await? {
            let (run_id, created_at_ms, head) = (grown.run.id, grown.created_at_ms, grown.head);
            let mut logged = match grown.logged {
                Some(logged) => logged,
                None => {
                    let number = add(
                        LogEntry::RunCreated {
                            at_ms,
                            run_id: run_id.clone(),
                            created_at_ms,
                            seq: 1,
                            hash: grown.first_hash,
                        },
                        0,
                    )?;
                    LoggedRun { first_entry: number, last_entry: number, seq: 1 }
                }
            };
            if head.seq > logged.seq {
                let events_at_ms =
                    grown.edges.and_then(|[first, last]| Some([time_of(&first)?, time_of(&last)?]));
                logged.last_entry = add(
                    LogEntry::RunHead {
                        at_ms,
                        run_id,
                        seq: head.seq,
                        hash: head.head,
                        events_at_ms,
                    },
                    logged.seq,
                )?;
            }
            logged_runs.push((grown.run.number, LoggedRun { seq: head.seq, ..logged }));
        }
        if entries.is_empty() {
            return Ok(());
        }
        let size = state.tree.size();
        state.checkpoint = key.checkpoint(size, state.tree.root()).map_err(Error::damaged)?;
        let body = json!({"type": "checkpoint", "tenant": tenant, "size": size, "checkpoint": state.checkpoint});
        edit.tx
            .enqueue_checkpoint(&format!("checkpoint_{tenant}_{size}"), &body.to_string(), at_ms)
            .await?;
        let record = LogRecord {
            sealed_key,
            state: serde_json::to_string(&state).map_err(Error::damaged)?,
            audit_seq: audit.seq,
        };
        edit.tx.extend_log(record, entries, logged_runs).await?;
        Ok(edit.tx.commit().await?)
    }

    /// Reads the tenant's log inside `edit`, or starts one if it has none.
    async fn log_within(&self, edit: &mut Edit, tenant: &Name) -> Result<Log> {
        if let Some(record) = edit.tx.log().await? {
            return self.open_log(tenant, record);
        }
        let origin = format!("lockgate/{}/{tenant}", hex::encode(rand::random::<[u8; 8]>()));
        let state = LogState {
            origin,
            tree: Frontier::default(),
            retired: Vec::new(),
            checkpoint: String::new(),
            last_audit_entry: 0,
        };
        self.with_new_key(tenant, state, 0)
    }

    fn with_new_key(&self, tenant: &Name, state: LogState, audit_seq: u64) -> Result<Log> {
        let seed: [u8; 32] = rand::random();
        let key = LogKey::new(&state.origin, seed).map_err(Error::damaged)?;
        Ok(Log { key, state, audit_seq, sealed_key: self.keys.seal(&seal_context(tenant), &seed)? })
    }

    fn open_log(
        &self,
        tenant: &Name,
        LogRecord { sealed_key, state, audit_seq }: LogRecord,
    ) -> Result<Log> {
        let state: LogState = serde_json::from_str(&state).map_err(Error::damaged)?;
        let seed = self.keys.unseal(&seal_context(tenant), &sealed_key)?.try_into();
        let key = LogKey::new(
            &state.origin,
            seed.map_err(|_| Error::damaged("a log's key has the wrong size"))?,
        )
        .map_err(Error::damaged)?;
        Ok(Log { key, state, audit_seq, sealed_key })
    }
}

impl Log {
    fn keys(&self) -> LogKeys {
        LogKeys::new(self.key.verifier().to_string(), self.state.retired.clone())
    }
}

/// Ties a sealed key to its row.
fn seal_context(tenant: &Name) -> Vec<u8> {
    format!("log/{tenant}").into_bytes()
}

/// An event's time. A damaged event has none, but is logged anyway, for the verifier to find.
fn time_of(event: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Timed {
        at_ms: u64,
    }
    serde_json::from_str(event).ok().map(|Timed { at_ms }| at_ms)
}
