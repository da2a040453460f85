//! A scripted judge or reader, which does as the call's arguments say.

use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use lockgate_judge::{Advisor, Completion, Model, Prompt};
use lockgate_ledger::Tokens;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::eventually;

/// What each of its answers uses.
pub const ORACLE_TOKENS: u64 = 110;

/// It answers with the argument `reply` if there is one, and otherwise rules as `rule` says.
#[derive(Clone)]
pub struct Oracle {
    prompts: Arc<Mutex<Vec<Prompt>>>,
    /// A call with the argument `slow` waits for a permit.
    go_on: Arc<Semaphore>,
    always: Option<&'static str>,
}

impl Oracle {
    pub fn new() -> Self {
        Self { prompts: Arc::default(), go_on: Arc::new(Semaphore::new(0)), always: None }
    }

    pub fn always(reply: &'static str) -> Self {
        Self { always: Some(reply), ..Self::new() }
    }

    pub fn advisor(&self) -> Option<Advisor> {
        Some(Advisor::new("oracle".parse().unwrap(), self.clone()))
    }

    pub fn asked(&self) -> usize {
        self.prompts.lock().unwrap().len()
    }

    pub async fn until_asked(&self, times: usize) {
        eventually("a question to the model", async || self.asked() == times).await;
    }

    pub fn answer(&self) {
        self.go_on.add_permits(1);
    }

    /// The trusted part of the latest prompt, and its quoted data.
    pub fn last_prompt(&self) -> (Value, Value) {
        parts(self.prompts.lock().unwrap().last().unwrap())
    }

    /// The texts of the latest prompt's intent.
    pub fn last_intent(&self) -> Vec<String> {
        let intent = self.last_prompt().0["intent"].take();
        intent
            .as_array()
            .unwrap()
            .iter()
            .map(|said| said["text"].as_str().unwrap().into())
            .collect()
    }
}

impl Model for Oracle {
    fn complete<'a>(&'a self, prompt: &'a Prompt) -> BoxFuture<'a, Completion> {
        Box::pin(async move {
            self.prompts.lock().unwrap().push(prompt.clone());
            let arguments = parts(prompt).1["arguments"].take();
            if arguments["slow"] == true {
                self.go_on.acquire().await.unwrap().forget();
            }
            let ruling = json!({"reason": "planted-reasoning", "decision": arguments["rule"]});
            let reply = self.always.or(arguments["reply"].as_str());
            let usage = Tokens::new(ORACLE_TOKENS - 10, 10);
            Completion::new(Ok(reply.map_or(ruling.to_string(), Into::into)), Some(usage))
        })
    }
}

fn parts(prompt: &Prompt) -> (Value, Value) {
    let parsed = |text| serde_json::from_str::<Value>(text).unwrap();
    (parsed(&prompt.trusted), parsed(&prompt.untrusted)["untrusted_data"].take())
}
