//! Deleting a run's data before its retention is over. Its ledger stays, and still verifies.

use lockgate_gate::{Name, RunId};
use lockgate_ledger::Redacted;
use lockgate_store::{HOLD_ON_ALL, Needs};

use crate::{Caller, Error, Hold, Lockgate, Result, Run, access::Action, watched};

impl Lockgate {
    /// Erases an ended run's evidence, its messages' texts and its receipts, unless a hold covers it.
    /// Once `run.erased` is on the record, the erasure is finished even if this fails.
    pub async fn erase_run_data(&self, caller: &Caller, id: &RunId) -> Result<Run> {
        let by = caller.may(Action::Administer)?.clone();
        let run = self.run_for(caller, Action::Administer, id).await?;
        let targets = [id.as_str().parse().map_err(Error::damaged)?, Name::constant(HOLD_ON_ALL)];
        let holds = targets.map(|target| watched::key::<Hold>(&run.tenant, &target));
        let needs = Needs { objects: holds.to_vec(), ..Needs::default() };
        let erased = self.change_run(&run, needs, move |tx, now_ms| {
            if !tx.state().ended {
                return Err(Error::Conflict("the run is still live: end it first".into()));
            }
            if holds.iter().any(|hold| tx.object(hold).is_some()) {
                return Err(Error::Conflict("a hold covers this run".into()));
            }
            tx.erase_data();
            tx.append(now_ms, Redacted::run_erased(&by));
            Ok(())
        });
        erased.await??;
        self.0.store.finish_erasure(id).await?;
        self.remove_spent_rules(&run.tenant, Some(id), 0).await?;
        self.0.store.discard_erased().await?;
        self.view_of(&run).await
    }
}
