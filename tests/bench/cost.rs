//! The CPU time that a server takes for each call.

use std::time::Duration;

use anyhow::Result;

use crate::{airline::Airline, load, servers::Server};

const CONNECTIONS: usize = 64;
/// Linux counts a process's time in hundredths of a second.
const MICROSECONDS_IN_A_TICK: f64 = 1e4;

/// In microseconds, over a load of this length.
pub async fn per_call(server: &mut Server, calls: &Airline, length: Duration) -> Result<f64> {
    let (ticks, earlier) = (server.cpu_ticks()?, server.calls);
    load::drive(server, calls, CONNECTIONS, length).await?;
    let spent = (server.cpu_ticks()? - ticks) as f64 * MICROSECONDS_IN_A_TICK;
    Ok(spent / (server.calls - earlier) as f64)
}

/// Makes enough calls to earn the policy its snapshot, and waits while that is compiled.
pub async fn warm(server: &mut Server, calls: &Airline) -> Result<()> {
    while server.calls < CONNECTIONS as u64 {
        load::drive(server, calls, 2, Duration::from_millis(100)).await?;
    }
    loop {
        let ticks = server.cpu_ticks()?;
        tokio::time::sleep(Duration::from_millis(300)).await;
        if server.cpu_ticks()? == ticks {
            return Ok(());
        }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
