//! Collects what the engine reports of each evaluation.

use std::sync::{Arc, Mutex, PoisonError};

use lockgate_engine::{Report, Reporter};

/// Clones share the reports.
#[derive(Clone, Default)]
pub struct Reports(Arc<Mutex<Vec<Report>>>);

impl Reports {
    /// An engine that is given this sends its reports here.
    pub fn reporter(&self) -> Reporter {
        let reports = Arc::clone(&self.0);
        Reporter(Arc::new(move |report| {
            let mut reports = reports.lock().unwrap_or_else(PoisonError::into_inner);
            // A call can be evaluated more than once, and the last time counts.
            reports.retain(|earlier| earlier.policy != report.policy);
            reports.push(report);
        }))
    }

    /// Removes the reports. There is one for each policy that has run since the last call.
    pub fn take(&self) -> Vec<Report> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
