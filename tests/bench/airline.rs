//! The calls, and the verdict that each must get.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Clone)]
pub struct Airline {
    pub tools: String,
    pub calls: Arc<[Call]>,
}

#[derive(Deserialize)]
pub struct Call {
    pub tool: String,
    pub arguments: Box<RawValue>,
    #[serde(skip)]
    pub verdict: String,
}

impl Airline {
    pub fn read(dir: &Path) -> Result<Self> {
        let read = |name| {
            fs::read_to_string(dir.join(name)).with_context(|| dir.join(name).display().to_string())
        };
        let mut calls = read("calls.jsonl")?
            .lines()
            .map(serde_json::from_str)
            .collect::<Result<Vec<Call>, _>>()?;
        let verdicts = read("expected.txt")?;
        ensure!(verdicts.lines().count() == calls.len(), "expected one verdict for each call");
        for (call, verdict) in calls.iter_mut().zip(verdicts.lines()) {
            call.verdict = verdict.into();
        }
        let list: serde_json::Value = serde_json::from_str(&read("tools.json")?)?;
        Ok(Self { tools: list["tools"].to_string(), calls: calls.into() })
    }
}

impl Call {
    /// The members that both servers are sent, without the braces.
    pub fn members(&self) -> String {
        format!(r#""tool":"{}","arguments":{}"#, self.tool, self.arguments)
    }
}
