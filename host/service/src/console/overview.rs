//! How a tenant's calls were first answered, over time.

use std::collections::BTreeMap;

use lockgate_gate::{Code, Source, ToolName};
use lockgate_store::Tally;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::tallies::{
    ASKS, DAY_MS, DENIALS, HOUR_MS, LATENCIES, MINUTE_MS, VERDICTS, microseconds_of,
};
use crate::{Caller, Error, Lockgate, Result, access::Action};

const REASONS_SHOWN: u64 = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Span {
    #[default]
    Hour,
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Overview {
    pub step_ms: u64,
    /// Oldest first. The last is still filling.
    pub steps: Vec<OverviewStep>,
    /// The commonest first, like the next.
    pub denials: Vec<CommonReason>,
    pub asks: Vec<CommonReason>,
    /// Null if there was no call.
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct OverviewStep {
    pub start_ms: u64,
    pub allow: u64,
    pub require_approval: u64,
    pub deny: u64,
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CommonReason {
    /// Null for a tool outside the run's set.
    pub tool: Option<ToolName>,
    pub source: Source,
    pub code: Code,
    pub count: u64,
}

/// From the first stage to the synced commit, without any wait for a judge. Up to 9% too high.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Latency {
    pub median_us: u64,
    pub p99_us: u64,
}

impl Span {
    /// The period that its counts are kept by, its step, and its number of steps.
    fn shape(self) -> (u64, u64, u64) {
        match self {
            Self::Hour => (MINUTE_MS, MINUTE_MS, 60),
            Self::Day => (HOUR_MS, HOUR_MS, 24),
            Self::Week => (HOUR_MS, 4 * HOUR_MS, 42),
            Self::Month => (HOUR_MS, DAY_MS, 30),
        }
    }
}

impl Latency {
    fn of<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Option<Self> {
        let mut bands = BTreeMap::<u32, u64>::new();
        for tally in tallies {
            *bands.entry(tally.name.parse().ok()?).or_default() += tally.total;
        }
        let all: u64 = bands.values().sum();
        let at = |percent: u64| {
            let mut seen = 0;
            let (band, _) = bands.iter().find(|(_, total)| {
                seen += **total;
                seen * 100 >= all * percent
            })?;
            Some(microseconds_of(*band))
        };
        Some(Self { median_us: at(50)?, p99_us: at(99)? })
    }
}

impl Lockgate {
    pub async fn overview(&self, caller: &Caller, span: Span) -> Result<Overview> {
        caller.may(Action::SeeOverview)?;
        self.write_tallies().await?;
        let ((period_ms, step_ms, count), store) = (span.shape(), &self.0.store);
        let from_ms = (self.now_ms() / step_ms).saturating_sub(count - 1) * step_ms;
        let by_step =
            |kind| store.tallies(&caller.tenant, kind, [period_ms, from_ms, step_ms], u64::MAX);
        let (verdicts, latencies) = (by_step(VERDICTS).await?, by_step(LATENCIES).await?);
        let step = |number| {
            let total = |name: &str| {
                verdicts
                    .iter()
                    .find(|tally| tally.step == number && tally.name == name)
                    .map_or(0, |tally| tally.total)
            };
            OverviewStep {
                start_ms: from_ms + number * step_ms,
                allow: total("allow"),
                require_approval: total("require_approval"),
                deny: total("deny"),
                latency: Latency::of(latencies.iter().filter(|tally| tally.step == number)),
            }
        };
        let commonest = async |kind| -> Result<Vec<CommonReason>> {
            let found = store
                .tallies(&caller.tenant, kind, [period_ms, from_ms, u64::MAX], REASONS_SHOWN)
                .await?;
            let reason = |tally: Tally| {
                let (source, code, tool) =
                    serde_json::from_str(&tally.name).map_err(Error::damaged)?;
                Ok(CommonReason { tool, source, code, count: tally.total })
            };
            found.into_iter().map(reason).collect()
        };
        Ok(Overview {
            step_ms,
            steps: (0..count).map(step).collect(),
            denials: commonest(DENIALS).await?,
            asks: commonest(ASKS).await?,
            latency: Latency::of(latencies.iter()),
        })
    }
}
