//! One conversation is one run. Its first call creates the run, and the rest find it on disk.

use std::{collections::BTreeMap, io, path::PathBuf, time::Duration};

use lockgate_api::{ResultForAgent, Run, RunTools};
use lockgate_client::{Client, PrivateServer, retry_while_busy};
use lockgate_facts::Place;
use lockgate_gate::{CallId, Decision, RunId, ToolName, Touches, tool_matches};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Error, Options, Result,
    bounds::{self, Bounds},
    confinement::Layout,
    event::Session,
    new_run,
    results::AwaitedCall,
    state_files::Entry,
};

const KIND: &str = "conversations";

pub struct Conversation {
    pub local: PrivateServer,
    pub record: Record,
    key: Value,
    shared: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub run: RunId,
    pub token: String,
    #[serde(flatten)]
    pub place: Place,
    /// By tool, to know which links to look for.
    pub touches: BTreeMap<String, Touches>,
    #[serde(default)]
    pub confined: bool,
    /// Why the commands are not confined.
    pub unconfined_because: Option<String>,
    #[serde(default)]
    pub bounds: Bounds,
    #[serde(default)]
    pub progress: Progress,
}

/// What has happened since the conversation started.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// Directories that the user has added.
    pub added: Vec<PathBuf>,
    /// For each ask that is with the user, the agent's id for the call, and the gate's.
    pub asks: BTreeMap<String, String>,
    /// A search has matched in a secret file.
    pub has_hidden_match: bool,
    #[serde(default)]
    pub awaited: Vec<AwaitedCall>,
    /// The agent holds a result that its model must not see, and that the hook could not replace.
    #[serde(default)]
    pub has_unscreened_result: bool,
}

impl Conversation {
    pub async fn join(session: &Session, options: &Options) -> Result<Self> {
        let (local, shared, key) = Self::locate(session)?;
        // Calls that start together wait for this lock, so that they share one run.
        let mut entry = Entry::open(&local, KIND, &key)?;
        if entry.text.is_empty() {
            let record = new_run::create(session, options, &local, shared.as_deref()).await?;
            entry.write(serde_json::to_string(&record)?)?;
        }
        Ok(Self { record: parse(&entry)?, local, key, shared })
    }

    /// `None` if it has made no call yet.
    pub fn find(session: &Session) -> Result<Option<Self>> {
        let (local, shared, key) = Self::locate(session)?;
        let entry = Entry::existing(&local, KIND, &key)?.filter(|entry| !entry.text.is_empty());
        entry.map(|entry| Ok(Self { record: parse(&entry)?, local, key, shared })).transpose()
    }

    fn locate(session: &Session) -> Result<(PrivateServer, Option<String>, Value)> {
        let shared = lockgate_files::variable("LOCKGATE_URL")?;
        let key = json!([shared, session.agent.to_string(), session.conversation]);
        Ok((PrivateServer::of_user()?, shared, key))
    }

    /// Whether the error says that the private server has lost the run. If so the record goes too,
    /// so that the next call starts another.
    pub fn forget_if_lost(&self, error: &Error) -> Result<bool> {
        if self.shared.is_some() || !error.is_unauthorized() {
            return Ok(false);
        }
        let mut entry = Entry::open(&self.local, KIND, &self.key)?;
        if entry.text.contains(&self.record.token) {
            entry.write(String::new())?;
        }
        Ok(true)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> Result<T> {
        let mut entry = Entry::open(&self.local, KIND, &self.key)?;
        let mut record = parse(&entry)?;
        let outcome = change(&mut record.progress);
        entry.write(serde_json::to_string(&record)?)?;
        Ok(outcome)
    }

    /// With the run's own token.
    fn client(&self) -> Result<Client> {
        let url = self.shared.clone().map_or_else(|| self.local.url(), Ok)?;
        Ok(Client::new(&url, &self.record.token)?)
    }

    pub async fn run(&self) -> Result<Run> {
        Ok(self.client()?.get(&["runs", self.record.run.as_str()], &[]).await?)
    }

    /// The tools whose results the agent must not see before the gate has.
    pub async fn screened_tools(&self) -> Result<Vec<ToolName>> {
        let (client, path) = (self.client()?, ["runs", self.record.run.as_str(), "tools"]);
        let tools: RunTools = retry_while_busy(|| client.get(&path, &[])).await?;
        Ok(tools.screened)
    }

    pub async fn decide(&self, call: &Value, wait: Duration) -> Result<Decision> {
        let path = ["runs", self.record.run.as_str(), "calls"];
        self.client()?.post_while_busy(&path, call, wait).await.map_err(|error| {
            match error.status() {
                Some(StatusCode::UNAUTHORIZED) => Error::RunLost(error),
                _ => error.into(),
            }
        })
    }

    /// Tells the server what the user said to an ask that was handed over.
    pub async fn record_answer(&self, call_id: &str, is_approved: bool) -> Result<()> {
        let path = ["runs", self.record.run.as_str(), "calls", call_id, "answer"];
        let answer = json!({"decision": if is_approved { "approve" } else { "deny" }});
        self.client()?.post_while_busy::<Value>(&path, &answer, Duration::ZERO).await?;
        Ok(())
    }

    pub async fn post_result(
        &self,
        call: &CallId,
        result: &Value,
        time_limit: Duration,
    ) -> Result<ResultForAgent> {
        let path = ["runs", self.record.run.as_str(), "calls", call.as_str(), "result"];
        let client = self.client()?;
        let posted = retry_while_busy(|| client.post_within(&path, &[], result, time_limit));
        Ok(tokio::time::timeout(time_limit, posted).await.map_err(io::Error::from)??)
    }

    pub fn touches(&self, tool: &str) -> Option<&Touches> {
        let by_pattern = || {
            let patterns = self.record.touches.iter().filter(|(name, _)| tool_matches(name, tool));
            patterns.max_by_key(|(name, _)| name.len()).map(|(_, touches)| touches)
        };
        self.record.touches.get(tool).or_else(by_pattern)
    }

    pub fn layout(&self, session: &Session) -> Layout {
        let mut layout = self.record.bounds.layout(self.record.place.clone(), &self.local);
        bounds::adapt(&mut layout, session, self.record.progress.added.clone());
        layout
    }
}

fn parse(entry: &Entry) -> Result<Record> {
    serde_json::from_str(&entry.text).map_err(Error::DamagedRecord)
}
