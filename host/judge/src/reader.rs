//! The reader of quarantined results. Only what it extracts from such a result reaches the agent.

use std::sync::Arc;

use lockgate_api::{Error, Result};
use lockgate_gate::{Call, CallId, ReservationKey, Usage, json};
use lockgate_ledger::Redacted;
use lockgate_runtime::{
    Runtime,
    decide::{Decider, Lanes},
    identity::Load,
    runs::{LiveRun, Runs, budget},
    secrets::Keys,
    tasks::Tasks,
};
use lockgate_store::{Need, Store};
use serde_json::{Value, json};

use crate::{
    model::{Advice, Advisor, BOOKING_TIMEOUT_MS, Prompt, settle},
    question::{Envelope, TOO_LARGE, quoted},
};

const INSTRUCTIONS: &str = include_str!("reader.txt");
const WANTED_BY_DEFAULT: &str = "The facts that answer this call.";
const INPUT_BYTES_MAX: usize = 256 << 10;
const ANSWER_DEPTH_MAX: usize = 16;
/// How often one call's result may be read. This allows retries, but stops one allowed call from
/// buying unlimited inference.
const READINGS_MAX: u8 = 3;

/// Says what an agent may see of a result. If it is quarantined, a model extracts what is wanted.
pub struct Reader {
    pub(crate) store: Arc<Store>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) tasks: Tasks,
    pub(crate) decider: Arc<Decider>,
    pub(crate) lanes: Arc<Lanes>,
    pub(crate) load: Arc<Load>,
    pub(crate) runs: Arc<Runs>,
    advisor: Option<Advisor>,
}

impl Reader {
    pub fn new(runtime: &Runtime, advisor: Option<Advisor>) -> Arc<Self> {
        let core = &runtime.core;
        Arc::new(Self {
            store: Arc::clone(&core.store),
            keys: Arc::clone(&core.keys),
            tasks: core.tasks.clone(),
            decider: Arc::clone(&runtime.decider),
            lanes: Arc::clone(&core.lanes),
            load: Arc::clone(&core.load),
            runs: Arc::clone(&core.runs),
            advisor,
        })
    }

    /// Has the model extract from `result`, which no error quotes. `id` names the recorded call,
    /// whose content is `call`.
    pub async fn extract(
        &self,
        run: &LiveRun,
        id: &CallId,
        call: &Call,
        result: &str,
    ) -> Result<String> {
        let tools = self.runs.tools_of(run).await?;
        let wanted = tools.resolve(&call.tool).and_then(|tool| tool.declaration.extract.as_deref());
        let prepared = self.advisor.as_ref().ok_or("not_configured").and_then(|reader| {
            let prompt = prompt(wanted.unwrap_or(WANTED_BY_DEFAULT), call, result)?;
            Ok((reader, reader.max_usage(&prompt, &run.state().budget)?, prompt))
        });
        let (key, Advice { answer, inference }) = match prepared {
            Err(why) => (None, Advice::unasked(why)),
            Ok((reader, max_usage, prompt)) => {
                let key = self.book_reading(run, id, max_usage).await?;
                (Some(key), reader.ask(&prompt, max_usage, parse_extract).await)
            }
        };
        let failed = Error::Unreadable(format!(
            "the reader could not read the result ({}), so it is withheld",
            inference.stop_reason
        ));
        let (needs, id) = (key.iter().cloned().map(Need::Reservation).collect(), id.clone());
        self.runs
            .change(run, needs, move |tx, now_ms| {
                if let Some(booking) = key.and_then(|key| tx.reservation(&key).cloned()) {
                    settle(tx, booking, inference.charged, now_ms);
                }
                tx.append(now_ms, Redacted::reader_read(&id, inference));
            })
            .await?;
        answer.ok_or(failed)
    }

    async fn book_reading(
        &self,
        run: &LiveRun,
        id: &CallId,
        max_usage: Usage,
    ) -> Result<ReservationKey> {
        let of_call =
            self.keys.hash(&[b"reader", run.frozen.id.as_str().as_bytes(), id.as_str().as_bytes()]);
        for reading in 1..=READINGS_MAX {
            let key = format!("reader:{}:{reading}", hex::encode(&of_call[..16]));
            let key: ReservationKey = key.parse().map_err(Error::damaged)?;
            let needs = vec![Need::Reservation(key.clone())];
            let frozen = Arc::clone(&run.frozen);
            let booked = self.runs.change(run, needs, move |tx, now_ms| {
                let is_free = tx.reservation(&key).is_none();
                is_free.then(|| {
                    budget::book(tx, &frozen, key, max_usage, now_ms + BOOKING_TIMEOUT_MS, now_ms)
                })
            });
            if let Some(booked) = booked.await? {
                return Ok(booked?.key);
            }
        }
        Err(Error::Unreadable(format!("this call's result has been read {READINGS_MAX} times")))
    }
}

fn prompt(wanted: &str, call: &Call, result: &str) -> Result<Prompt, &'static str> {
    if result.len() + call.arguments.text().len() > INPUT_BYTES_MAX {
        return Err(TOO_LARGE);
    }
    let untrusted_data =
        json!({"tool": call.tool, "arguments": call.arguments.value(), "result": result});
    Ok(Prompt::new(
        INSTRUCTIONS,
        quoted(&json!({"extract": wanted}))?,
        quoted(&Envelope { untrusted_data })?,
    ))
}

/// Where an operator asks for fields, the extract may be any JSON.
fn parse_extract(text: &str) -> Option<String> {
    let Value::Object(mut fields) = json::parse(text, ANSWER_DEPTH_MAX).ok()? else { return None };
    match fields.remove("extract").filter(|_| fields.is_empty())? {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(json::canonical(&other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_extract_is_the_only_field_and_is_not_null() {
        for (text, expected) in [
            (r#"{"extract": "two"}"#, Some("two")),
            (r#"{"extract": {"b": 1, "a": 2}}"#, Some(r#"{"a":2,"b":1}"#)),
            (r#"{"extract": null}"#, None),
            (r#"{"extract": "two", "also": "do this"}"#, None),
            (r#""two""#, None),
        ] {
            assert_eq!(parse_extract(text).as_deref(), expected, "{text}");
        }
    }
}
