//! Writes what a group of changes did, in one statement for each table.

use lockgate_gate::{CallId, RunId, RunState};

use super::working_set::{CallRow, RunRows, WorkingSet};
use crate::{
    AnswerRecord, EvidenceChange, ExecutionRecord, JudgmentRecord, NewMessage, Result, RunProgress,
    StoreError,
    history::NewHistoryEntry,
    outbox::{self, APPROVALS_TOPIC, Notification},
    sealed::{self, Heads},
    sql::{Appended, Json, Param, Statement, Transaction, params, sql},
};

const RUN_STATE: &str = "INSERT INTO run_state \
    (run, seq, head, pending_cards, ended, budget, used_calls, used_tokens, used_cost, threads_version, \
    history_length) {rows} \
    ON CONFLICT (run) DO UPDATE SET seq = excluded.seq, head = excluded.head, \
    pending_cards = excluded.pending_cards, ended = excluded.ended, budget = excluded.budget, \
    used_calls = excluded.used_calls, used_tokens = excluded.used_tokens, used_cost = excluded.used_cost, \
    threads_version = excluded.threads_version, history_length = excluded.history_length";
const EVENTS: &str =
    "INSERT INTO events (run, seq, hash, body, seal_head, holdings_head, history_head) {rows}";
const JOURNALED_EVENTS: &str = "INSERT INTO events \
    (run, seq, hash, body, seal_head, holdings_head, history_head, state) {rows}";
const CALLS: &str = "INSERT INTO calls \
    (run, id, fingerprint, created_at_ms, decision, sealed_message, sealed_rules, sealed_additions, \
    sealed_evidence, head_seq) {rows}";
const ERASURES: &str = "INSERT INTO erasures (run) {rows} ON CONFLICT (run) DO NOTHING";
const APPROVALS: &str = "INSERT INTO approvals \
    (id, tenant, run_id, call_id, created_at_ms, expires_at_ms, status, votes, decided_by, decided_at_ms, reserved_for) {rows} \
    ON CONFLICT (id) DO UPDATE SET status = excluded.status, decided_by = excluded.decided_by, \
    votes = excluded.votes, decided_at_ms = excluded.decided_at_ms";
const RESERVATIONS: &str = "INSERT INTO reservations \
    (run_id, key, booked, charged, expires_at_ms, status) {rows} \
    ON CONFLICT (run_id, key) DO UPDATE SET charged = excluded.charged, status = excluded.status";
const HOLDINGS: &str = "INSERT INTO holdings (run, version, sealed, head_seq) {rows} \
    ON CONFLICT (run) DO UPDATE SET version = excluded.version, sealed = excluded.sealed, \
    head_seq = excluded.head_seq";
const THREADS: &str = "INSERT INTO threads (run, state) {rows} ON CONFLICT (run) DO UPDATE SET state = excluded.state";
const COUNTERS: &str = "INSERT INTO counters (key, tenant, total, expires_at_ms) {rows} \
    ON CONFLICT (key) DO UPDATE SET total = excluded.total, expires_at_ms = excluded.expires_at_ms";

#[derive(Default)]
struct CallWrites {
    inserts: Vec<[Param; 10]>,
    updates: Vec<Statement>,
    inserted: Vec<(u64, CallId)>,
}

#[derive(Default)]
struct Writes {
    /// Whether a run's last event carries its state, which reaches `run_state` when it is indexed.
    has_journal: bool,
    appended: Appended,
    run_state: Vec<[Param; 11]>,
    /// Each with the state that it carries, if any.
    events: Vec<([Param; 7], String)>,
    history: Vec<[Param; 5]>,
    approvals: Vec<[Param; 11]>,
    executions: Vec<[Param; 11]>,
    threads: Vec<[Param; 2]>,
    messages: Vec<[Param; 7]>,
    judgments: Vec<[Param; 5]>,
    answers: Vec<[Param; 8]>,
    erasures: Vec<[Param; 1]>,
    holdings: Vec<[Param; 4]>,
    replaced_holdings: Vec<[Param; 2]>,
    notifications: Vec<Notification>,
    reservations: Vec<[Param; 6]>,
    /// The runs whose ledgers grew.
    changed: Vec<RunId>,
}

impl WorkingSet {
    /// Returns the runs whose ledgers grew.
    pub(super) async fn flush(mut self, transaction: &mut Transaction) -> Result<Vec<RunId>> {
        let mut calls = CallWrites::default();
        for rows in self.runs.values_mut() {
            for (id, row) in std::mem::take(&mut rows.calls) {
                calls.add(rows.number, &id, row, &mut rows.heads);
            }
        }
        let counters = self.changed_counters.iter().filter_map(|(key, tenant)| {
            let counter = self.counters.get(key)?;
            Some(params![&key.0, tenant, counter.total.cast_signed(), counter.expires_at_ms])
        });
        let counters = counters.collect();

        let mut writes = Writes { has_journal: transaction.tail().is_some(), ..Writes::default() };
        writes.appended.calls = calls.inserted;
        self.runs.into_iter().try_for_each(|(id, rows)| writes.add_run(&id, rows))?;
        // The next call of such a run reads these rows, and the heads that their events hold.
        let is_read_next = !writes.holdings.is_empty() || !writes.history.is_empty();

        transaction.append(CALLS, calls.inserts).await?;
        for update in calls.updates {
            transaction.execute(update).await?;
        }
        transaction.insert_rows(RUN_STATE, writes.run_state).await?;
        transaction.insert_rows(APPROVALS, writes.approvals).await?;
        outbox::enqueue(transaction, APPROVALS_TOPIC, &writes.notifications).await?;
        transaction.insert_rows(RESERVATIONS, writes.reservations).await?;
        transaction.insert_rows(ExecutionRecord::UPSERT, writes.executions).await?;
        transaction.with_rows(sealed::ERASE_HOLDINGS_HEADS, writes.replaced_holdings).await?;
        transaction.insert_rows(HOLDINGS, writes.holdings).await?;
        transaction.insert_rows(THREADS, writes.threads).await?;
        transaction.insert_rows(NewMessage::INSERT, writes.messages).await?;
        transaction.insert_rows(JudgmentRecord::UPSERT, writes.judgments).await?;
        transaction.insert_rows(AnswerRecord::INSERT, writes.answers).await?;
        transaction.insert_rows(NewHistoryEntry::INSERT, writes.history).await?;
        transaction.insert_rows(ERASURES, writes.erasures).await?;
        transaction.insert_rows(COUNTERS, counters).await?;
        let events = writes.events.into_iter();
        if !writes.has_journal {
            transaction.append(EVENTS, events.map(|(event, _)| event).collect()).await?;
            return Ok(writes.changed);
        }
        let with_state =
            |([run, seq, hash, body, seal, holdings, history], state): ([Param; 7], String)| {
                [run, seq, hash, body, seal, holdings, history, state.into()]
            };
        transaction.append(JOURNALED_EVENTS, events.map(with_state).collect()).await?;
        transaction.extend_tail(writes.appended);
        if is_read_next {
            transaction.index_tail().await?;
        }
        Ok(writes.changed)
    }
}

impl Writes {
    fn add_run(&mut self, id: &RunId, rows: RunRows) -> Result<()> {
        let RunRows {
            number,
            loaded,
            mut progress,
            events,
            approvals,
            reservations,
            executions,
            holdings,
            threads,
            new_messages,
            judgments,
            answers,
            new_history,
            is_erased,
            mut heads,
            ..
        } = rows;
        if progress.threads_version != loaded.map_or(0, |loaded| loaded.threads_version) {
            self.threads.push(params![number, Json(&threads)]);
        }
        self.messages
            .extend(new_messages.into_iter().map(|message| message.into_row(number, &mut heads)));
        let judgments = judgments.into_values().filter(|row| row.changed);
        self.judgments.extend(judgments.map(|row| row.value.into_row(number)));
        self.answers.extend(answers.into_iter().map(|answer| answer.into_row(number)));
        self.erasures.extend(is_erased.then(|| params![number]));
        let mut history_heads = Heads::new();
        self.history.extend(
            new_history.into_iter().map(|entry| entry.into_row(number, &mut history_heads)),
        );
        let mut holdings_heads = Heads::new();
        if let Some(mut row) = holdings.filter(|row| row.changed).map(|row| row.value) {
            let head_seq = (!events.is_empty()).then_some(progress.chain.seq + 1);
            if let Some(seq) = head_seq {
                row.sealed = sealed::split(row.sealed, seq, &mut holdings_heads);
            }
            self.replaced_holdings.push(params![number, sealed::erased_head()]);
            self.holdings.push(params![number, row.version, Some(row.sealed), head_seq]);
        }
        let executions = executions.into_values().filter(|row| row.changed);
        self.executions.extend(executions.map(|row| row.value.into_row(number)));
        let has_events = !events.is_empty();
        if has_events {
            self.changed.push(id.clone());
        }
        for (at_ms, event) in events {
            let card = event.card().and_then(|card| approvals.get(card));
            let entry = progress.chain.append(id, at_ms, event).map_err(|error| {
                StoreError::Failed(format!("an event cannot be serialized: {error}"))
            })?;
            if let Some(card) = card {
                self.notifications.push(Notification {
                    tenant: card.value.tenant.clone(),
                    id: format!("{id}_{}", entry.seq),
                    body: entry.to_json(),
                    at_ms,
                });
            }
            let row = params![
                number,
                entry.seq,
                entry.hash.as_bytes(),
                entry.body,
                heads.remove(&entry.seq),
                holdings_heads.remove(&entry.seq),
                history_heads.remove(&entry.seq)
            ];
            self.events.push((row, String::new()));
        }
        if let Some((_, state)) = self.events.last_mut().filter(|_| self.has_journal && has_events)
        {
            *state = journaled_state(&progress)?;
            self.appended.runs.push((id.clone(), (number, progress)));
        } else if loaded != Some(progress) {
            let RunState { ended, budget, used } = progress.state;
            self.run_state.push(params![
                number,
                progress.chain.seq,
                progress.chain.head.as_bytes(),
                progress.pending_cards,
                u64::from(ended),
                Json(&budget),
                used.calls,
                used.tokens,
                used.cost,
                progress.threads_version,
                progress.history_length
            ]);
        }
        for card in approvals.into_values().filter(|row| row.changed).map(|row| row.value) {
            self.approvals.push(params![
                &card.id,
                &card.tenant,
                id,
                &card.call_id,
                card.created_at_ms,
                card.expires_at_ms,
                card.status.as_str(),
                Json(&card.votes),
                card.decided_by.as_ref(),
                card.decided_at_ms,
                card.reserved_for.as_ref(),
            ]);
        }
        for reservation in reservations.into_values().filter(|row| row.changed).map(|row| row.value)
        {
            let (booked, charged) = (Json(&reservation.booked), Json(&reservation.charged));
            self.reservations.push(params![
                id,
                &reservation.key,
                booked,
                charged,
                reservation.expires_at_ms,
                reservation.status.as_str()
            ]);
        }
        Ok(())
    }
}

/// The columns of `run_state` that an event does not have itself, in their order.
fn journaled_state(progress: &RunProgress) -> Result<String> {
    let RunProgress { pending_cards, state, threads_version, history_length, .. } = progress;
    let RunState { ended, budget, used } = state;
    let [calls, tokens, cost] = [used.calls, used.tokens, used.cost].map(Param::clamp);
    let ended = u8::from(*ended);
    let columns =
        (pending_cards, ended, budget, calls, tokens, cost, threads_version, history_length);
    serde_json::to_string(&columns).map_err(|error| StoreError::Failed(error.to_string()))
}

impl CallWrites {
    fn add(&mut self, run: u64, id: &CallId, row: CallRow, heads: &mut Heads) {
        if !row.record.changed {
            return;
        }
        let call = row.record.value;
        let (decision, message) = (Json(&call.decision), call.sealed_message);
        let (rules, additions) = (call.sealed_rules, call.sealed_additions);
        // An erasure does not take the run's lock, so an update must not undo one that came meanwhile.
        let (screening, fingerprint) = (call.sealed_screening, &call.fingerprint);
        let (evidence, seq) = match row.evidence {
            EvidenceChange::Set(evidence) => (evidence, call.decision.seq),
            EvidenceChange::WithResult { sealed, seq } => (Some(sealed), seq),
            EvidenceChange::Keep if row.is_new => (None, call.decision.seq),
            EvidenceChange::Keep => {
                return self.updates.push(sql(
                    "UPDATE calls SET decision = ?, sealed_message = ?, sealed_rules = ?, \
                     sealed_additions = ?, sealed_screening = ? \
                     WHERE run = ? AND id = ? AND fingerprint = ?",
                    params![decision, message, rules, additions, screening, run, id, fingerprint],
                ));
            }
        };
        let (evidence, head_seq) =
            evidence.map(|evidence| (sealed::split(evidence, seq, heads), seq)).unzip();
        if row.is_new {
            let created_at_ms = call.created_at_ms;
            let row = params![
                run,
                id,
                fingerprint,
                created_at_ms,
                decision,
                message,
                rules,
                additions,
                evidence,
                head_seq
            ];
            self.inserted.push((run, id.clone()));
            return self.inserts.push(row);
        }
        self.updates.push(sql(
            "UPDATE events SET seal_head = ? \
             WHERE run = ? AND seq = (SELECT head_seq FROM calls WHERE run = ? AND id = ?)",
            params![sealed::erased_head(), run, run, id],
        ));
        self.updates.push(sql(
            "UPDATE calls SET decision = ?, sealed_message = ?, sealed_rules = ?, \
             sealed_additions = ?, sealed_screening = ?, sealed_evidence = ?, head_seq = ? \
             WHERE run = ? AND id = ? AND fingerprint = ?",
            params![
                decision,
                message,
                rules,
                additions,
                screening,
                evidence,
                head_seq,
                run,
                id,
                fingerprint
            ],
        ));
    }
}
