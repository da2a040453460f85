//! How a tenant's calls were first answered, over time.

use std::collections::BTreeMap;

use lockgate_api::{CommonReason, Error, Latency, Overview, OverviewStep, Result, Span};
use lockgate_runtime::{
    identity::{Action, Caller},
    metrics::{ASKS, DAY_MS, DENIALS, HOUR_MS, LATENCIES, MINUTE_MS, VERDICTS, microseconds_of},
};
use lockgate_store::Tally;

use super::Views;

const REASONS_SHOWN: u64 = 8;

/// The period that its counts are kept by, its step, and its number of steps.
fn shape_of(span: Span) -> (u64, u64, u64) {
    match span {
        Span::Hour => (MINUTE_MS, MINUTE_MS, 60),
        Span::Day => (HOUR_MS, HOUR_MS, 24),
        Span::Week => (HOUR_MS, 4 * HOUR_MS, 42),
        Span::Month => (HOUR_MS, DAY_MS, 30),
    }
}

fn latency_of<'a>(tallies: impl Iterator<Item = &'a Tally>) -> Option<Latency> {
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
    Some(Latency { median_us: at(50)?, p99_us: at(99)? })
}

impl Views {
    pub async fn overview(&self, caller: &Caller, span: Span) -> Result<Overview> {
        caller.may(Action::SeeOverview)?;
        self.tallies.write_tallies().await?;
        let ((period_ms, step_ms, count), store) = (shape_of(span), &self.store);
        let from_ms = (self.clock.now_ms() / step_ms).saturating_sub(count - 1) * step_ms;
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
                latency: latency_of(latencies.iter().filter(|tally| tally.step == number)),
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
            latency: latency_of(latencies.iter()),
        })
    }
}
