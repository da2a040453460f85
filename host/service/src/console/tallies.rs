//! Counts each call's first answer, in memory, and adds the counts to the store now and then.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use lockgate_gate::{Code, Decision, Name, Source, ToolName, Verdict};
use lockgate_store::TallyKey;

use crate::{Lockgate, Result};

pub(super) const MINUTE_MS: u64 = 60_000;
pub(super) const HOUR_MS: u64 = 60 * MINUTE_MS;
pub(super) const DAY_MS: u64 = 24 * HOUR_MS;
/// Each period, and how long its counts are kept.
const PERIODS: [(u64, u64); 2] = [(MINUTE_MS, 2 * HOUR_MS), (HOUR_MS, 32 * DAY_MS)];

pub(super) const VERDICTS: &str = "verdict";
pub(super) const DENIALS: &str = "denial";
pub(super) const ASKS: &str = "ask";
pub(super) const LATENCIES: &str = "latency";

/// Policies choose their codes, so only this many reasons are told apart between two writes.
const REASONS_MAX: usize = 200;
/// Each band of latency is 9% wider than the one before.
const BANDS_IN_A_DOUBLING: f64 = 8.0;

#[derive(Default)]
pub(crate) struct Tallies {
    minutes: Mutex<HashMap<(Name, u64), Minute>>,
    /// Held while they are written, so that whoever reads next finds them in.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Minute {
    verdicts: HashMap<Verdict, u64>,
    reasons: HashMap<(Verdict, Source, Code, Option<ToolName>), u64>,
    latencies: HashMap<u32, u64>,
}

/// The upper end of a band.
pub(super) fn microseconds_of(band: u32) -> u64 {
    (f64::from(band) / BANDS_IN_A_DOUBLING).exp2().round() as u64
}

impl Tallies {
    pub fn count(
        &self,
        tenant: &Name,
        at_ms: u64,
        tool: Option<&ToolName>,
        decision: &Decision,
        took: Duration,
    ) {
        let band = ((took.as_secs_f64() * 1e6).log2() * BANDS_IN_A_DOUBLING).ceil() as u32;
        let mut minutes = self.minutes.lock().unwrap_or_else(PoisonError::into_inner);
        let minute = minutes.entry((tenant.clone(), at_ms - at_ms % MINUTE_MS)).or_default();
        *minute.verdicts.entry(decision.verdict).or_default() += 1;
        *minute.latencies.entry(band).or_default() += 1;
        if decision.verdict != Verdict::Allow {
            let reason =
                (decision.verdict, decision.source, decision.reason.code.clone(), tool.cloned());
            if minute.reasons.len() < REASONS_MAX || minute.reasons.contains_key(&reason) {
                *minute.reasons.entry(reason).or_default() += 1;
            }
        }
    }
}

impl Minute {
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

impl Lockgate {
    /// If it fails, those counts are lost: a second try could add them twice.
    pub(crate) async fn write_tallies(&self) -> Result<()> {
        let gate = self.clone();
        // A task of its own, so that a reader who leaves does not take them along.
        let write = async move {
            let tallies = &gate.0.tallies;
            let _writing = tallies.writing.lock().await;
            let minutes = std::mem::take(
                &mut *tallies.minutes.lock().unwrap_or_else(PoisonError::into_inner),
            );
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
            if totals.is_empty() { Ok(()) } else { gate.0.store.add_tallies(&totals).await }
        };
        Ok(tokio::spawn(write).await??)
    }

    pub(crate) async fn forget_old_tallies(&self) -> Result<()> {
        for (period_ms, kept_ms) in PERIODS {
            self.0.store.forget_tallies(period_ms, self.now_ms().saturating_sub(kept_ms)).await?;
        }
        Ok(())
    }
}
