//! Counts each call's first verdict in memory, and periodically adds the counts to the store.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use lockgate_api::Result;
use lockgate_gate::{Code, Decision, Name, Source, ToolName, Verdict};
use lockgate_store::{Store, TallyKey};

use super::shards::Shards;
use crate::{clock::Clock, tasks::finished};

pub const MINUTE_MS: u64 = 60_000;
pub const HOUR_MS: u64 = 60 * MINUTE_MS;
pub const DAY_MS: u64 = 24 * HOUR_MS;
/// Each period, and how long its counts are kept.
const PERIODS: [(u64, u64); 2] = [(MINUTE_MS, 2 * HOUR_MS), (HOUR_MS, 32 * DAY_MS)];
pub const VERDICTS: &str = "verdict";
pub const DENIALS: &str = "denial";
pub const ASKS: &str = "ask";
pub const LATENCIES: &str = "latency";
/// Policies choose their codes, so a shard tells only this many reasons apart between two writes.
const REASONS_MAX: usize = 200;
/// Each band of latency is 9% wider than the one before.
const BANDS_IN_A_DOUBLING: f64 = 8.0;

/// Counts of verdicts, reasons and latencies, for the overview.
pub struct Tallies {
    store: Arc<Store>,
    clock: Clock,
    minutes: Shards<Mutex<BTreeMap<(Name, u64), Minute>>>,
    /// Held while the counts are written, so that whoever reads next finds them in the store.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Minute {
    verdicts: HashMap<Verdict, u64>,
    reasons: HashMap<(Verdict, Source, Code, Option<ToolName>), u64>,
    latencies: BTreeMap<u32, u64>,
}

impl Tallies {
    pub(crate) fn new(store: &Arc<Store>, clock: &Clock) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            clock: clock.clone(),
            minutes: Shards::default(),
            writing: Default::default(),
        })
    }

    pub fn count(
        &self,
        tenant: &Name,
        at_ms: u64,
        tool: Option<&ToolName>,
        decision: &Decision,
        took: Duration,
    ) {
        let mut minutes = self.minutes.local().lock().unwrap_or_else(PoisonError::into_inner);
        let minute = minutes.entry((tenant.clone(), at_ms - at_ms % MINUTE_MS)).or_default();
        minute.count(tool, decision, took);
    }

    /// Adds the counts to the store. A failure loses them, because a retry could add them twice.
    pub async fn write_tallies(self: &Arc<Self>) -> Result<()> {
        let this = Arc::clone(self);
        // The write is a task of its own, so that a cancelled request does not lose the counts.
        let write = async move {
            let _writing = this.writing.lock().await;
            let shards = this
                .minutes
                .iter()
                .map(|shard| shard.lock().unwrap_or_else(PoisonError::into_inner));
            let minutes: Vec<_> =
                shards.flat_map(|mut shard| std::mem::take(&mut *shard)).collect();
            let mut totals = BTreeMap::new();
            for ((tenant, at_ms), minute) in &minutes {
                for (period_ms, _) in PERIODS {
                    for (kind, name, total) in minute.counts() {
                        let start_ms = at_ms - at_ms % period_ms;
                        let key =
                            TallyKey { tenant: tenant.clone(), period_ms, start_ms, kind, name };
                        *totals.entry(key).or_default() += total;
                    }
                }
            }
            if totals.is_empty() { Ok(()) } else { this.store.add_tallies(&totals).await }
        };
        Ok(finished(tokio::spawn(write)).await??)
    }

    pub(crate) async fn forget_old_tallies(&self) -> Result<()> {
        for (period_ms, kept_ms) in PERIODS {
            self.store
                .forget_tallies(period_ms, self.clock.now_ms().saturating_sub(kept_ms))
                .await?;
        }
        Ok(())
    }
}

impl Minute {
    fn count(&mut self, tool: Option<&ToolName>, decision: &Decision, took: Duration) {
        *self.verdicts.entry(decision.verdict).or_default() += 1;
        *self.latencies.entry(band_of(took)).or_default() += 1;
        if decision.verdict != Verdict::Allow {
            let reason =
                (decision.verdict, decision.source, decision.reason.code.clone(), tool.cloned());
            if self.reasons.len() < REASONS_MAX || self.reasons.contains_key(&reason) {
                *self.reasons.entry(reason).or_default() += 1;
            }
        }
    }

    fn counts(&self) -> impl Iterator<Item = (&'static str, String, u64)> {
        let verdicts =
            self.verdicts.iter().map(|(verdict, total)| (VERDICTS, verdict.to_string(), *total));
        let latencies =
            self.latencies.iter().map(|(band, total)| (LATENCIES, band.to_string(), *total));
        let reasons = self.reasons.iter().map(|((verdict, source, code, tool), total)| {
            let kind = if *verdict == Verdict::Deny { DENIALS } else { ASKS };
            (kind, serde_json::json!([source, code, tool]).to_string(), *total)
        });
        verdicts.chain(latencies).chain(reasons)
    }
}

/// The upper end of a latency band.
pub fn microseconds_of(band: u32) -> u64 {
    (f64::from(band) / BANDS_IN_A_DOUBLING).exp2().round() as u64
}

fn band_of(latency: Duration) -> u32 {
    ((latency.as_secs_f64() * 1e6).log2() * BANDS_IN_A_DOUBLING).ceil() as u32
}

#[cfg(test)]
mod tests {
    use lockgate_gate::Digest;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_latency_is_rounded_up_to_the_end_of_its_band() {
        for (latency, end) in [(0, 1), (940, 1024), (1023, 1024), (1025, 1117)] {
            assert_eq!(microseconds_of(band_of(Duration::from_micros(latency))), end, "{latency}");
        }
    }

    #[test]
    fn past_the_limit_on_reasons_only_known_ones_are_counted() {
        let mut minute = Minute::default();
        for number in (0..=REASONS_MAX).chain([0]) {
            let reason = json!({"code": format!("code_{number}"), "message": ""});
            let decision = json!({
                "tool_call_id": "a", "verdict": Verdict::Deny, "source": Source::Policy,
                "reason": reason, "policy_digest": Digest::of(""), "seq": 1,
            });
            minute.count(None, &serde_json::from_value(decision).unwrap(), Duration::ZERO);
        }
        let total =
            |kind| minute.counts().filter(|row| row.0 == kind).map(|row| row.2).sum::<u64>();
        assert_eq!([VERDICTS, DENIALS, ASKS].map(total), [202, 201, 0]);
    }
}
