//! A call's facts, worked out at most once, and only if a stage or a policy asks.

use std::sync::{Arc, OnceLock};

use lockgate_facts::{Facts, Place, Request};

use serde::{Deserialize, Serialize};

use crate::{
    Call, Effort, FrozenRun, Tool, Unfinished, ZoneRead,
    permissions::{Bounds, Reach},
};

#[derive(Clone, Debug)]
pub struct CallFacts {
    /// `None` if the tool declares nothing.
    lazy: Option<Arc<Lazy>>,
    effort: Effort,
    recorded: Option<Arc<RecordedFacts>>,
}

/// All that the read-only tier asks of a call's facts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// Why the call is not proved only to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beyond: Option<String>,
    pub has_commands: bool,
}

/// What the stages and the policies were once told, so that a replay needs no analysis.
#[derive(Clone, Debug)]
pub struct RecordedFacts {
    pub json: Option<String>,
    pub reading: Option<Reading>,
    pub reach: Option<Reach>,
    /// Each policy's [`Answer::path_matches`](crate::Answer::path_matches), in the run's order.
    pub path_matches: Vec<Vec<String>>,
    pub zone_reads: Vec<Vec<ZoneRead>>,
    pub result_counts: Vec<Vec<u32>>,
}

#[derive(Debug)]
struct Lazy {
    request: Request,
    facts: OnceLock<Option<Facts>>,
    json: OnceLock<String>,
}

impl CallFacts {
    pub fn new(run: &FrozenRun, tool: &Tool, call: &Call, effort: Effort) -> Self {
        let lazy = tool.declaration.touches.as_ref().map(|touches| {
            let place = Place {
                workspace: run.workspace.clone(),
                home: run.home.clone(),
                secrets: run.secrets.clone(),
                protected: run.protected.clone(),
            };
            let site = call.site.clone().unwrap_or_default();
            let request = Request::new(touches, call.arguments.value(), place, site);
            Arc::new(Lazy { request, facts: OnceLock::new(), json: OnceLock::new() })
        });
        Self { lazy, effort, recorded: None }
    }

    pub fn recorded(recorded: RecordedFacts) -> Self {
        Self { lazy: None, effort: Effort::Full, recorded: Some(Arc::new(recorded)) }
    }

    /// In a replay, what the policy at this position in the run was told each time that it matched paths.
    pub fn recorded_matches(&self, policy: usize) -> Option<&[String]> {
        Some(self.recorded.as_ref()?.path_matches.get(policy).map_or(&[], Vec::as_slice))
    }

    /// In a replay, the offsets of time zones that the policy at this position was told.
    pub fn recorded_zone_reads(&self, policy: usize) -> Option<&[ZoneRead]> {
        Some(self.recorded.as_ref()?.zone_reads.get(policy).map_or(&[], Vec::as_slice))
    }

    /// In a replay, how much the policy at this position found each time that it searched a result.
    pub fn recorded_result_counts(&self, policy: usize) -> Option<&[u32]> {
        Some(self.recorded.as_ref()?.result_counts.get(policy).map_or(&[], Vec::as_slice))
    }

    pub(crate) fn reading(&self) -> Result<Reading, Unfinished> {
        if let Some(recorded) = &self.recorded {
            return recorded.reading.clone().ok_or_else(|| {
                Unfinished::HostFault("what the tier read was not recorded".into())
            });
        }
        let facts = self.get()?;
        Ok(Reading { beyond: facts.beyond_reading(), has_commands: !facts.commands.is_empty() })
    }

    pub(crate) fn reach(&self, tool: &Tool, bounds: &Bounds) -> Result<Reach, Unfinished> {
        if let Some(recorded) = &self.recorded {
            return recorded.reach.clone().ok_or_else(|| {
                Unfinished::HostFault("what the call reached was not recorded".into())
            });
        }
        Ok(Reach::of(
            self.get()?,
            tool.declaration.touches.as_ref().unwrap_or(&Default::default()),
            bounds,
        ))
    }

    pub fn get(&self) -> Result<&Facts, Unfinished> {
        static NONE: OnceLock<Facts> = OnceLock::new();
        let Some(lazy) = &self.lazy else { return Ok(NONE.get_or_init(Facts::default)) };
        let facts = lazy.facts.get_or_init(|| match self.effort {
            Effort::Quick => lazy.request.quick_facts(),
            Effort::Full => Some(lazy.request.facts()),
        });
        facts.as_ref().ok_or(Unfinished::NeedsFullEffort)
    }

    /// The facts as the JSON that policies receive.
    pub fn json(&self) -> Result<&str, Unfinished> {
        static NONE: OnceLock<String> = OnceLock::new();
        if let Some(json) = self.recorded.as_ref().and_then(|recorded| recorded.json.as_ref()) {
            return Ok(json);
        }
        let (facts, json) = (self.get()?, self.lazy.as_ref().map_or(&NONE, |lazy| &lazy.json));
        if let Some(json) = json.get() {
            return Ok(json);
        }
        let text = serde_json::to_string(facts).map_err(|error| {
            Unfinished::HostFault(format!("the call's facts cannot be written as JSON: {error}"))
        })?;
        Ok(json.get_or_init(|| text))
    }

    /// The JSON, if the tool declares what it touches and a stage or a policy asked for the facts.
    pub(crate) fn used(&self) -> Result<Option<String>, Unfinished> {
        match self.lazy.as_ref().and_then(|lazy| lazy.facts.get()) {
            Some(Some(_)) => Ok(Some(self.json()?.into())),
            _ => Ok(None),
        }
    }
}
