//! Nothing runs without an allow, and nothing runs twice.

use std::collections::HashSet;

use lockgate_gate::{CallId, ExecutionStatus};

use super::{Checked, events::OnExecution, require, run::short_hash};

#[derive(Default)]
pub struct Executions {
    /// Allowed, and either never started or not sent.
    startable: HashSet<[u8; 16]>,
    running: HashSet<[u8; 16]>,
}

impl Executions {
    pub fn allow(&mut self, call: &CallId) {
        self.startable.insert(short_hash("call", call.as_str()));
    }

    pub fn follow(
        &mut self,
        r#type: &str,
        OnExecution { tool_call_id, outcome }: &OnExecution,
    ) -> Checked {
        let call = short_hash("call", tool_call_id.as_str());
        if r#type == "tool.brokered" {
            require!(
                self.running.remove(&call),
                "the call `{tool_call_id}` ends without having started"
            );
            require!(outcome.is_some_and(ExecutionStatus::is_an_end), "its outcome is unknown");
            if *outcome == Some(ExecutionStatus::NotSent) {
                self.startable.insert(call);
            }
            return Ok(());
        }
        require!(
            self.startable.remove(&call),
            "the call `{tool_call_id}` was not allowed, or has been executed already"
        );
        if r#type == "tool.started" {
            self.running.insert(call);
        }
        Ok(())
    }
}
