//! The whole gate on a store in memory, for the commands that need no server.

use std::{
    fmt,
    io::IsTerminal,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lockgate_gate::{BundleRef, Decision, Source, Stage};
use lockgate_service::{Bundle, Caller, Config, Lockgate, Report, Reporter};
use serde::Serialize;

use crate::{
    files,
    settings::{self, Settings},
    terminal,
};

/// A smaller bundle compiles in a moment, and then nothing at all is written or said.
const LARGE_BUNDLE_BYTES: usize = 1 << 20;

pub struct Offline {
    pub gate: Lockgate,
    pub bundle: BundleRef,
    pub files: Bundle,
}

/// Collects what the engine says of each evaluation.
#[derive(Clone, Default)]
pub struct Reports(Arc<Mutex<Vec<Report>>>);

/// What one stage, or one policy within stage 5, answered.
#[derive(Serialize)]
pub struct Step {
    stage: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    answer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<lockgate_gate::Reason>,
}

impl Offline {
    pub async fn start(
        dir: &Path,
        settings: &Settings,
        adjust: impl FnOnce(&mut Config),
    ) -> Result<Self> {
        let bundle = files::read_bundle(dir, settings)?;
        let bytes: usize = bundle.blobs().map(|(_, bytes)| bytes.len()).sum();
        let mut config = Config::in_memory();
        config.limits = settings.limits;
        config.secrets.clone_from(&settings.secrets);
        if settings::is_set(&settings.cache_dir) {
            config.cache_dir = Some(settings.cache_dir.clone());
        } else if bytes > LARGE_BUNDLE_BYTES {
            config.cache_dir = files::user_cache_dir();
        }
        adjust(&mut config);
        let (gate, admin) = (Lockgate::open(config).await?, Caller::admin());
        let published = tokio::select! {
            published = gate.publish(&admin, bundle.clone()) => published,
            never = show_progress(dir, bytes), if bytes > LARGE_BUNDLE_BYTES => never,
        };
        Ok(Self {
            bundle: published.with_context(|| dir.display().to_string())?,
            gate,
            files: bundle,
        })
    }
}

async fn show_progress<T>(dir: &Path, bytes: usize) -> T {
    let (start, megabytes) = (Instant::now(), bytes >> 20);
    // Loading from the cache is over before then.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let what = format!("{} ({megabytes} MB), which is done once and then cached", dir.display());
    terminal::report("compiling", what);
    loop {
        tokio::time::sleep(Duration::from_secs(if std::io::stderr().is_terminal() {
            5
        } else {
            30
        }))
        .await;
        terminal::report("compiling", format_args!("{} s so far", start.elapsed().as_secs()));
    }
}

impl Reports {
    pub fn reporter(&self) -> Reporter {
        let reports = Arc::clone(&self.0);
        Reporter(Arc::new(move |report| {
            let mut reports = reports.lock().unwrap_or_else(PoisonError::into_inner);
            // A call can be judged more than once, and the last time counts.
            reports.retain(|earlier| earlier.policy != report.policy);
            reports.push(report);
        }))
    }

    /// One for each policy that has run since the last time.
    pub fn take(&self) -> Vec<Report> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub fn steps(decision: &Decision, reports: &[Report]) -> Vec<Step> {
    let last = match decision.source {
        Source::Run | Source::Budget => Stage::Budget,
        Source::Capability | Source::Binding => Stage::FrozenSet,
        Source::Schema => Stage::Schema,
        Source::TrustTier => Stage::TrustTier,
        Source::Permission if decision.verdict == lockgate_gate::Verdict::Deny => Stage::TrustTier,
        _ => Stage::Review,
    };
    let mut steps = Vec::new();
    for stage in Stage::ALL {
        let step = |answer: &str, reason| Step {
            stage: stage.name(),
            policy: None,
            answer: answer.into(),
            reason,
        };
        match stage {
            _ if stage == last => {
                steps.push(step(&decision.verdict.to_string(), Some(decision.reason.clone())))
            }
            _ if stage as usize > last as usize => steps.push(step("not reached", None)),
            Stage::Policy => steps.extend(reports.iter().filter_map(Step::of_policy)),
            _ => steps.push(step("passed", None)),
        }
    }
    steps
}

impl Step {
    pub fn of_policy(report: &Report) -> Option<Self> {
        let (answer, reason) = report.answer.as_ref()?.verdict.parts();
        let policy = Some(report.policy.to_string());
        Some(Self {
            stage: Stage::Policy.name(),
            policy,
            answer: answer.into(),
            reason: reason.cloned(),
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            self.policy.as_ref().map_or(self.stage.into(), |policy| format!("policy `{policy}`"));
        write!(f, "{name}: {}", self.answer)?;
        self.reason
            .as_ref()
            .map_or(Ok(()), |reason| write!(f, " [{}] {}", reason.code, reason.message))
    }
}
