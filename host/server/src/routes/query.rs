//! Query parameters that several groups of routes take.

use std::time::Duration;

use lockgate_api::WAIT_MAX;
use lockgate_gate::Name;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::problem::Problem;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct After {
    /// The `next` of the page before.
    pub after: Option<Name>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct WaitQuery {
    /// Seconds to wait for a pending or paused call's final decision, 3600 at most. No waiting by default.
    wait: Option<f64>,
}

impl WaitQuery {
    pub fn duration_or(&self, default_seconds: u64) -> Result<Duration, Problem> {
        let wait =
            self.wait.map_or(Ok(Duration::from_secs(default_seconds)), Duration::try_from_secs_f64);
        wait.map(|wait| wait.min(WAIT_MAX))
            .map_err(|_| Problem::invalid("wait: expected a number of seconds"))
    }
}
