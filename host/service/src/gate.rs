use std::{io::Read, sync::Arc};

use lockgate_authoring::Checks;
use lockgate_judge::{ModelJudge, Reader};
use lockgate_runtime::{Core, Extensions, Runtime, decide::NoBroker};
use lockgate_tables::DataTables;

use crate::{
    ApprovalId, ApprovalQuery, Budget, BundleRef, CallId, CallRequest, Caller, Card, CardDecided,
    CardDecision, CardPage, Config, Decision, Entry, EventFeed, Export, ExportQuery, Interrupt,
    Interrupted, Limits, LogKeys, Member, Name, Named, NewIntent, NewMember, NewReservation,
    NewRun, NewToken, NewTurn, Package, Posted, Reservation, ReservationKey, Result,
    ResultForAgent, Run, RunCreated, RunId, Settlement, Table, TableFormat, TableLoad, TablePatch,
    TableRows, ThreadMessage, TokenCreated, ToolResult, Turn, UserAnswer,
};

/// The gate and its state. Clones share both.
#[derive(Clone)]
pub struct Lockgate {
    runtime: Arc<Runtime>,
    reader: Arc<Reader>,
    tables: Arc<DataTables>,
}

impl Lockgate {
    /// Opens the database, checks the keys against it, and starts expiring what is overdue.
    pub async fn open(mut config: Config) -> Result<Self> {
        let (judge, reader) = (config.judge.take(), config.reader.take());
        let core = Core::open(config.into_runtime()).await?;
        let tables = DataTables::new(&core);
        let extensions = Extensions {
            checks: Checks::new(&core)?,
            judge: ModelJudge::new(&core, judge),
            broker: Arc::new(NoBroker),
        };
        let runtime = Arc::new(Runtime::start(core, extensions).await?);
        Ok(Self { reader: Reader::new(&runtime, reader), runtime, tables })
    }

    /// Ends every wait, records what is still in flight, and closes the database.
    pub async fn close(&self) {
        self.runtime.close().await;
    }

    /// The limits that new runs freeze.
    pub fn limits(&self) -> &Limits {
        &self.runtime.core.config.limits
    }

    /// Finds out whom a run's token, or a member's, stands for.
    pub async fn authenticate(&self, token: &str) -> Result<Caller> {
        self.runtime.authenticator.authenticate(token).await.map(Caller)
    }

    /// Checks a bundle, runs its tests, and gives it to new runs under its name. No existing run changes.
    pub async fn publish(&self, caller: &Caller, package: impl Into<Package>) -> Result<BundleRef> {
        self.runtime.bundles.publish(&caller.0, package).await
    }

    /// Creates or replaces a table from a file. Once this returns, no verdict commits on an old row.
    /// A bad file changes nothing.
    pub async fn put_table(
        &self,
        caller: &Caller,
        name: &Name,
        file: impl Read + Send + 'static,
        format: TableFormat,
        load: TableLoad,
    ) -> Result<Named<Table>> {
        self.tables.put(&caller.0, name, file, format, load).await
    }

    /// As [`Lockgate::put_table`], from keys and their values as JSON. There may be none.
    pub async fn put_table_rows(
        &self,
        caller: &Caller,
        name: &Name,
        rows: TableRows,
    ) -> Result<Named<Table>> {
        self.tables.put_rows(&caller.0, name, rows).await
    }

    /// Sets and deletes some rows of a table, or changes its `max_age`, in one commit.
    pub async fn patch_table(
        &self,
        caller: &Caller,
        name: &Name,
        patch: TablePatch,
    ) -> Result<Named<Table>> {
        self.tables.patch(&caller.0, name, patch).await
    }

    /// Creates a run, which freezes its policies and its tools.
    pub async fn create_run(&self, caller: &Caller, new: NewRun) -> Result<RunCreated> {
        self.runtime.run_creator.create_run(&caller.0, new).await
    }

    /// What a run froze, and where it stands.
    pub async fn run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        self.runtime.core.runs.run(&caller.0, id).await
    }

    /// Closes the run's cards, and denies all its later calls. Ending it again changes nothing.
    pub async fn end_run(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        self.runtime.run_ender.end_run(&caller.0, id).await
    }

    /// Records what the run's user asked for, which the judge holds calls against.
    pub async fn post_intent(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewIntent,
    ) -> Result<Posted> {
        self.runtime.core.messages.post_intent(&caller.0, run, new).await
    }

    /// Starts work on a queued message, or another attempt at one.
    pub async fn start_turn(&self, caller: &Caller, run: &RunId, new: NewTurn) -> Result<Turn> {
        self.runtime.core.messages.start_turn(&caller.0, run, new).await
    }

    /// Delegates to a child thread, or reports back to its parent.
    pub async fn send_message(
        &self,
        caller: &Caller,
        run: &RunId,
        message: ThreadMessage,
    ) -> Result<Posted> {
        self.runtime.core.messages.send_message(&caller.0, run, message).await
    }

    /// Stops a thread's turn, and the turns of all that work for it.
    pub async fn interrupt(
        &self,
        caller: &Caller,
        run: &RunId,
        wanted: Interrupt,
    ) -> Result<Interrupted> {
        self.runtime.core.messages.interrupt(&caller.0, run, wanted).await
    }

    /// Answers a tool call. The decision is on disk before it is returned.
    ///
    /// A retry gets the same card while the call is pending, and the same decision afterwards,
    /// marked as a `repeat`. It is never allowed once the run has ended or is out of time.
    /// On any error the call must not run, and may be sent again.
    pub async fn decide(
        &self,
        caller: &Caller,
        run: &RunId,
        request: CallRequest,
    ) -> Result<Decision> {
        self.runtime.decider.decide(&caller.0, run, request).await
    }

    /// Decides up to 64 calls side by side, each as if it had come alone. The outcomes are in their order.
    pub async fn decide_batch(
        &self,
        caller: &Caller,
        run: &RunId,
        calls: Vec<CallRequest>,
    ) -> Result<Vec<Result<Decision>>> {
        self.runtime.decider.decide_batch(&caller.0, run, calls, Default::default()).await
    }

    /// What the agent may be told of an allowed call's result, once policies and the reader have seen it.
    /// Call it if the decision is `quarantined` or `wants_result`. On any error, withhold the result.
    ///
    /// If a member reports a failure, the call's additions to counters that allow it are given back.
    pub async fn read_result(
        &self,
        caller: &Caller,
        run: &RunId,
        id: &CallId,
        given: ToolResult,
    ) -> Result<ResultForAgent> {
        self.reader.read_result(&caller.0, run, id, given).await
    }

    /// Records what the user said to a call that was handed over to them.
    pub async fn answer_call(
        &self,
        caller: &Caller,
        run: &RunId,
        call: &CallId,
        answer: UserAnswer,
    ) -> Result<UserAnswer> {
        self.runtime.user_answers.answer_call(&caller.0, run, call, answer).await
    }

    /// A page of cards, the pending ones by default.
    pub async fn approvals(&self, caller: &Caller, query: ApprovalQuery) -> Result<CardPage> {
        self.runtime.approvals.approvals(&caller.0, query).await
    }

    /// One card, with its call's whole arguments.
    pub async fn approval(&self, caller: &Caller, id: &ApprovalId) -> Result<Card> {
        self.runtime.approvals.approval(&caller.0, id).await
    }

    /// Approves or denies a card. After its last approval, the call goes through the whole gate again.
    pub async fn decide_approval(
        &self,
        caller: &Caller,
        id: &ApprovalId,
        decision: CardDecision,
    ) -> Result<CardDecided> {
        self.runtime.approvals.decide_approval(&caller.0, id, decision).await
    }

    /// Adds or replaces a member. A card that needs several people needs as many members.
    pub async fn put_member(
        &self,
        caller: &Caller,
        name: &Name,
        new: NewMember,
    ) -> Result<Named<Member>> {
        self.runtime.members.put_member(&caller.0, name, new).await
    }

    /// Creates a token for a member.
    pub async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<TokenCreated> {
        self.runtime.members.create_token(&caller.0, new).await
    }

    /// Books an upper bound on some work's usage, or fails with [`Error::OverBudget`](crate::Error::OverBudget).
    pub async fn reserve(
        &self,
        caller: &Caller,
        run: &RunId,
        new: NewReservation,
    ) -> Result<Reservation> {
        self.runtime.budgets.reserve(&caller.0, run, new).await
    }

    /// Replaces a booking with the real usage, even if that is more, or comes late. It counts once.
    pub async fn settle(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
        real: Settlement,
    ) -> Result<Reservation> {
        self.runtime.budgets.settle(&caller.0, run, key, real).await
    }

    /// Gives back a booking whose work never started.
    pub async fn release(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
    ) -> Result<Reservation> {
        self.runtime.budgets.release(&caller.0, run, key).await
    }

    /// Where a booking stands.
    pub async fn reservation(
        &self,
        caller: &Caller,
        run: &RunId,
        key: &ReservationKey,
    ) -> Result<Reservation> {
        self.runtime.budgets.reservation(&caller.0, run, key).await
    }

    /// Raises the caps that `wanted` gives, on the record. A cap cannot be lowered or added.
    pub async fn raise_budget(&self, caller: &Caller, run: &RunId, wanted: Budget) -> Result<Run> {
        self.runtime.budgets.raise_budget(&caller.0, run, wanted).await
    }

    /// Up to `limit` of the run's events whose `seq` is greater than `after`.
    pub async fn events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
        limit: u64,
    ) -> Result<Vec<Entry>> {
        self.runtime.events.events(&caller.0, run, after, limit).await
    }

    /// The run's events after the one with the `seq` `after`, as they are written.
    pub async fn follow_events(
        &self,
        caller: &Caller,
        run: &RunId,
        after: u64,
    ) -> Result<EventFeed> {
        self.runtime.events.follow_events(&caller.0, run, after).await
    }

    /// An archive that `lockgate audit verify` checks, and `lockgate audit replay` executes again.
    pub async fn export(&self, caller: &Caller, query: ExportQuery) -> Result<Export> {
        self.runtime.exports.export(&caller.0, query).await
    }

    /// The public keys that verify an export.
    pub async fn log_keys(&self, caller: &Caller) -> Result<LogKeys> {
        self.runtime.log.log_keys(&caller.0).await
    }
}
