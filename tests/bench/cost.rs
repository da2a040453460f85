//! The CPU time that a server takes for each call.

use std::time::Duration;

use anyhow::Result;

use crate::{airline::Airline, load, servers::Server, usage::cpu_seconds};

const CONNECTIONS: usize = 64;
/// A server that uses no CPU for this long has finished what it put off.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// In microseconds, over a load of this length and the work that it leaves behind.
pub async fn per_call(server: &mut Server, calls: &Airline, length: Duration) -> Result<f64> {
    let (before, earlier) = (cpu_seconds(server.pid())?, server.calls);
    load::drive(server, calls, CONNECTIONS, length).await?;
    let spent = cpu_seconds_once_quiet(server.pid()).await? - before;
    Ok(spent * 1e6 / (server.calls - earlier) as f64)
}

/// Makes enough calls to earn the policy its snapshot, and waits while that is compiled.
pub async fn warm(server: &mut Server, calls: &Airline) -> Result<()> {
    while server.calls < CONNECTIONS as u64 {
        load::drive(server, calls, 2, Duration::from_millis(100)).await?;
    }
    cpu_seconds_once_quiet(server.pid()).await.map(drop)
}

pub async fn cpu_seconds_once_quiet(pid: u32) -> Result<f64> {
    loop {
        let seconds = cpu_seconds(pid)?;
        tokio::time::sleep(QUIET_TIME).await;
        if cpu_seconds(pid)? <= seconds {
            return Ok(seconds);
        }
    }
}
