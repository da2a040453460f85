//! Reads what a group of changes needs, in one statement for each table.

use std::collections::{BTreeMap, BTreeSet};

use lockgate_gate::{CallId, RunId};

use super::{
    Job, Need,
    working_set::{CallRow, RunRows, Tracked, WorkingSet},
};
use crate::{
    ApprovalRecord, CallRecord, CounterKey, CounterRecord, EvidenceChange, ExecutionRecord,
    HoldingsRecord, JudgmentRecord, MessageRecord, NewRunRows, ObjectKey, ReservationRecord,
    Result, RunProgress,
    sealed::HOLDINGS_COLUMNS,
    sql::{LockMode, Param, Row, Transaction, params},
    table_lookups,
};

/// The run and the key of each need of one kind, among a group's changes.
macro_rules! needed {
    ($group:expr, $kind:pat => $key:expr) => {
        $group.iter().flat_map(|job| {
            job.needs.iter().filter_map(move |need| match need {
                $kind => Some((&job.run, $key)),
                _ => None,
            })
        })
    };
}

/// Keeps the tables that were read from changing. This comes first, so that it costs PostgreSQL no round
/// trip of its own.
async fn lock_tables(transaction: &mut Transaction, group: &[Job]) -> Result<()> {
    let seen = needed!(group, Need::TableRows(rows) => rows).flat_map(|(_, rows)| rows.iter());
    let tables: BTreeSet<_> = seen.map(|(row, _)| (&row.tenant, &row.table)).collect();
    if tables.is_empty() {
        return Ok(());
    }
    transaction.lock_tables(&Vec::from_iter(tables), LockMode::Shared).await
}

impl WorkingSet {
    pub(super) async fn load(transaction: &mut Transaction, group: &[Job]) -> Result<Self> {
        let mut set = Self::default();
        lock_tables(transaction, group).await?;
        set.create_runs(transaction, group).await?;
        set.lock_runs(transaction, group).await?;
        set.load_counters(transaction, group).await?;
        let calls_of_cards = set.load_approvals(transaction, group).await?;
        set.load_calls(transaction, group, calls_of_cards).await?;
        set.load_reservations(transaction, group).await?;
        set.load_executions(transaction, group).await?;
        set.load_holdings(transaction, group).await?;
        set.load_conversations(transaction, group).await?;
        set.load_objects(transaction, group).await?;
        set.load_table_rows(transaction, group).await?;
        Ok(set)
    }

    async fn create_runs(&mut self, transaction: &mut Transaction, group: &[Job]) -> Result<()> {
        let insert = "INSERT INTO runs (id, tenant, token_hash, terms, frozen, created_at_ms, evidence_since_ms) {rows} RETURNING id, number";
        let runs = group.iter().filter_map(|job| {
            let NewRunRows { record: run, terms, .. } = job.new_run.as_ref()?;
            Some(params![
                &job.run,
                &run.tenant,
                run.token_hash.as_bytes(),
                terms.as_str(),
                run.frozen.as_str(),
                run.created_at_ms,
                run.created_at_ms
            ])
        });
        for mut row in transaction.with_rows(insert, runs.collect()).await? {
            self.runs.insert(row.parsed()?, RunRows { number: row.count()?, ..RunRows::default() });
        }
        let held = group
            .iter()
            .filter_map(|job| Some((job.new_run.as_ref()?, self.runs.get(&job.run)?.number)));
        let held = held.flat_map(|(new, number)| {
            new.bundles.iter().map(move |bundle| {
                params![&new.record.tenant, &bundle.name, number, bundle.digest.to_string()]
            })
        });
        let insert = "INSERT INTO run_bundles (tenant, name, run, digest) {rows}";
        transaction.with_rows(insert, held.collect()).await.map(drop)
    }

    /// Runs are locked in order, and before counters, so that no two replicas deadlock.
    async fn lock_runs(&mut self, transaction: &mut Transaction, group: &[Job]) -> Result<()> {
        let mut ids = BTreeSet::new();
        for job in group.iter().filter(|job| job.new_run.is_none()) {
            match transaction.tail().and_then(|tail| tail.run(&job.run)) {
                Some((number, progress)) => {
                    self.runs.insert(job.run.clone(), RunRows::loaded(number, progress));
                }
                None => _ = ids.insert(&job.run),
            }
        }
        let select = format!(
            "SELECT id, number, {} FROM ({{rows}}) AS wanted CROSS JOIN runs CROSS JOIN run_state \
             WHERE id = column1 AND run = number {}",
            RunProgress::COLUMNS,
            transaction.locking("ORDER BY number FOR UPDATE OF run_state"),
        );
        let ids = ids.into_iter().map(|id| params![id]).collect();
        for mut row in transaction.with_rows_before_tail(&select, ids).await? {
            let (id, number, progress) =
                (row.parsed()?, row.count()?, RunProgress::read(&mut row)?);
            self.runs.insert(id, RunRows::loaded(number, progress));
        }
        Ok(())
    }

    async fn load_counters(&mut self, transaction: &mut Transaction, group: &[Job]) -> Result<()> {
        let keys: BTreeSet<_> =
            needed!(group, Need::Counter(key) => key).map(|(_, key)| key).collect();
        let wanted = transaction.lock_hashes(keys.iter().map(|key| key.0).collect()).await?;
        self.wanted_counters = wanted.into_iter().map(CounterKey).collect();
        let keys = keys.iter().map(|key| params![&key.0]).collect();
        for mut row in transaction.with_rows(CounterRecord::SELECT, keys).await? {
            let (key, counter) = CounterRecord::read(&mut row)?;
            self.counters.insert(key, counter);
        }
        Ok(())
    }

    /// Returns the call of each card loaded.
    async fn load_approvals(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
    ) -> Result<Vec<(RunId, CallId)>> {
        let select = |condition| {
            let columns = ApprovalRecord::COLUMNS;
            format!(
                "SELECT {columns} FROM ({{rows}}) AS wanted CROSS JOIN approvals WHERE {condition}"
            )
        };
        let ids = needed!(group, Need::Approval(id) => id).map(|(_, id)| params![id]).collect();
        let runs = needed!(group, Need::PendingCards => ()).map(|(run, ())| params![run]).collect();
        let mut rows = transaction.with_rows(&select("id = column1"), ids).await?;
        rows.extend(
            transaction.with_rows(&select("run_id = column1 AND status = 'pending'"), runs).await?,
        );

        let mut calls = Vec::new();
        for mut row in rows {
            let card = ApprovalRecord::read(&mut row)?;
            if let Some(run) = self.runs.get_mut(&card.run_id) {
                calls.push((card.run_id.clone(), card.call_id.clone()));
                run.approvals.insert(card.id.clone(), Tracked::loaded(card));
            }
        }
        Ok(calls)
    }

    async fn load_calls(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
        of_cards: Vec<(RunId, CallId)>,
    ) -> Result<()> {
        let wanted = needed!(group, Need::Call(id) => id);
        let wanted = wanted.chain(of_cards.iter().map(|(run, call)| (run, call)));
        let wanted: Vec<_> = wanted
            .filter_map(|(run, call)| Some((run, self.runs.get(run)?.number, call)))
            .collect();
        let keys = wanted.iter().map(|(_, number, call)| (*number, (*call).clone()));
        if transaction.tail().is_some_and(|tail| tail.has_any_call(keys)) {
            transaction.index_tail().await?;
        }
        let wanted =
            wanted.into_iter().map(|(run, number, call)| params![run, number, call]).collect();
        let select = format!(
            "SELECT column1, id, {} FROM ({{rows}}) AS wanted CROSS JOIN calls WHERE run = column2 AND id = column3",
            CallRecord::COLUMNS
        );
        for mut row in transaction.with_rows_before_tail(&select, wanted).await? {
            if let Some(run) = self.runs.get_mut(&row.parsed::<RunId>()?) {
                let (id, record) = (row.parsed()?, Tracked::loaded(CallRecord::read(&mut row)?));
                run.calls
                    .insert(id, CallRow { record, is_new: false, evidence: EvidenceChange::Keep });
            }
        }
        Ok(())
    }

    async fn load_executions(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
    ) -> Result<()> {
        let select = |index, condition| {
            let columns = ExecutionRecord::COLUMNS;
            format!(
                "SELECT column1, {columns} FROM ({{rows}}) AS wanted CROSS JOIN executions {index} WHERE run = column2 AND {condition}"
            )
        };
        let by_id = self.numbered(needed!(group, Need::Execution(call) => call.into()));
        let by_content = self.numbered(needed!(group, Need::Joinable(content) => content.into()));
        let mut rows = transaction.with_rows(&select("", "call_id = column3"), by_id).await?;
        // Left to itself, SQLite would go through all of the run's executions.
        let index = transaction.index_hint("INDEXED BY executions_joinable");
        let joinable = select(index, "content = column3 AND joinable_until_ms > 0");
        rows.extend(transaction.with_rows(&joinable, by_content).await?);
        for mut row in rows {
            if let Some(run) = self.runs.get_mut(&row.parsed::<RunId>()?) {
                let execution = ExecutionRecord::read(&mut row)?;
                run.executions.insert(execution.call_id.clone(), Tracked::loaded(execution));
            }
        }
        Ok(())
    }

    async fn load_holdings(&mut self, transaction: &mut Transaction, group: &[Job]) -> Result<()> {
        let runs: BTreeSet<_> = needed!(group, Need::Holdings => ()).map(|(run, ())| run).collect();
        let wanted: Vec<_> = runs
            .into_iter()
            .filter_map(|run| Some(params![run, self.runs.get(run)?.number]))
            .collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let select = format!(
            "SELECT column1, version, {HOLDINGS_COLUMNS} FROM ({{rows}}) AS wanted CROSS JOIN holdings WHERE run = column2"
        );
        // A commit that writes holdings leaves no tail, so their event is indexed.
        for mut row in transaction.with_rows_before_tail(&select, wanted).await? {
            if let Some(run) = self.runs.get_mut(&row.parsed::<RunId>()?) {
                run.holdings = Some(Tracked::loaded(HoldingsRecord::read(&mut row)?));
            }
        }
        Ok(())
    }

    async fn load_conversations(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
    ) -> Result<()> {
        let wanted = self.numbered(needed!(group, Need::Threads => 0_u64.into()));
        let select =
            "SELECT column1, state FROM ({rows}) AS wanted CROSS JOIN threads WHERE run = column2";
        self.hand_out(transaction.with_rows(select, wanted).await?, |run, row| {
            row.json().map(|threads| run.threads = threads)
        })?;

        let select = |table, columns, key| {
            format!(
                "SELECT column1, {columns} FROM ({{rows}}) AS wanted CROSS JOIN {table} WHERE run = column2 AND {key} = column3"
            )
        };
        let wanted = self.numbered(needed!(group, Need::Message(id) => id.as_str().into()));
        if !wanted.is_empty() {
            let rows = transaction
                .with_rows(&select("messages", MessageRecord::COLUMNS, "id"), wanted)
                .await?;
            self.hand_out(rows, |run, row| {
                MessageRecord::read(row).map(|found| run.messages.push(found))
            })?;
        }
        let wanted = self.numbered(needed!(group, Need::Judgment(call) => call.into()));
        if !wanted.is_empty() {
            let rows = transaction
                .with_rows(&select("judgments", JudgmentRecord::COLUMNS, "call_id"), wanted)
                .await?;
            self.hand_out(rows, |run, row| {
                let found = JudgmentRecord::read(row)?;
                run.judgments.insert(found.call_id.clone(), Tracked::loaded(found));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Puts each run's number between its id and the key.
    fn numbered<'a>(&self, keys: impl Iterator<Item = (&'a RunId, Param)>) -> Vec<[Param; 3]> {
        keys.filter_map(|(run, key)| Some(params![run, self.runs.get(run)?.number, key])).collect()
    }

    /// Gives each row, which starts with a run's id, to that run.
    fn hand_out(
        &mut self,
        rows: Vec<Row>,
        take: impl Fn(&mut RunRows, &mut Row) -> Result<()>,
    ) -> Result<()> {
        for mut row in rows {
            if let Some(run) = self.runs.get_mut(&row.parsed::<RunId>()?) {
                take(run, &mut row)?;
            }
        }
        Ok(())
    }

    async fn load_objects(&mut self, transaction: &mut Transaction, group: &[Job]) -> Result<()> {
        let keys: BTreeSet<_> =
            needed!(group, Need::Object(key) => key).map(|(_, key)| key).collect();
        let wanted =
            keys.into_iter().map(|key| params![&key.tenant, &key.kind, &key.name]).collect();
        let select = "SELECT tenant, kind, name, value FROM ({rows}) AS wanted CROSS JOIN objects \
            WHERE tenant = column1 AND kind = column2 AND name = column3";
        for mut row in transaction.with_rows(select, wanted).await? {
            let key = ObjectKey { tenant: row.parsed()?, kind: row.parsed()?, name: row.parsed()? };
            self.objects.insert(key, row.next::<String>()?.into());
        }
        Ok(())
    }

    async fn load_table_rows(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
    ) -> Result<()> {
        let seen = needed!(group, Need::TableRows(rows) => rows).flat_map(|(_, rows)| rows.iter());
        let seen: BTreeMap<_, _> = seen.map(|(row, state)| (row, state)).collect();
        if !seen.is_empty() {
            self.table_rows = table_lookups::read_locked(transaction, seen).await?;
        }
        Ok(())
    }

    async fn load_reservations(
        &mut self,
        transaction: &mut Transaction,
        group: &[Job],
    ) -> Result<()> {
        let wanted = needed!(group, Need::Reservation(key) => key)
            .map(|(run, key)| params![run, key])
            .collect();
        let select = format!(
            "SELECT run_id, {} FROM ({{rows}}) AS wanted CROSS JOIN reservations \
             WHERE run_id = column1 AND key = column2",
            ReservationRecord::COLUMNS
        );
        for mut row in transaction.with_rows(&select, wanted).await? {
            if let Some(run) = self.runs.get_mut(&row.parsed::<RunId>()?) {
                let reservation = ReservationRecord::read(&mut row)?;
                run.reservations.insert(reservation.key.clone(), Tracked::loaded(reservation));
            }
        }
        Ok(())
    }
}
