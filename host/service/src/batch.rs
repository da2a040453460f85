//! Several calls of one model response, in one request.

use futures_util::future::join_all;
use lockgate_gate::{Decision, RunId};

use crate::{CallRequest, Caller, Error, Lockgate, Result, access::Action};

const CALLS_MAX: usize = 64;

impl Lockgate {
    /// Decides them side by side, each as if it had come alone. The outcomes are in their order.
    pub async fn decide_batch(
        &self,
        caller: &Caller,
        run: &RunId,
        calls: Vec<CallRequest>,
    ) -> Result<Vec<Result<Decision>>> {
        self.run_for(caller, Action::Call, run).await?;
        if calls.len() > CALLS_MAX {
            return Err(Error::invalid("calls", format!("past the limit of {CALLS_MAX}")));
        }
        Ok(join_all(calls.into_iter().map(|call| self.decide(caller, run, call))).await)
    }
}
