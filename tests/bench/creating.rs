//! Creating a run with a large tool set that the server has seen before, against one decision.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use lockgate_gate::ToolSet;

use crate::{
    Args,
    load::Connection,
    servers::{ADMIN_TOKEN, Server, post},
    stats::median,
};

const TURNS: usize = 201;

/// The median time, over one connection.
pub async fn time(args: &Args, server: &Server) -> Result<Duration> {
    let file = args.airline.join("../mcp-tools/github.json");
    let tools = ToolSet::array_in(&fs::read_to_string(&file).context(file.display().to_string())?)?;
    let create =
        post("/v1/runs", ADMIN_TOKEN, &format!(r#"{{"bundle":"airline","tools":{tools}}}"#));
    let (mut connection, mut times) = (Connection::open(server.address).await?, Vec::new());
    for _ in 0..TURNS {
        let start = Instant::now();
        connection.exchange(&create).await?;
        times.push(start.elapsed());
    }
    let first = times[0];
    let median = median(times);
    println!(
        "\na run with the GitHub tools: {} µs, and {} the first time",
        median.as_micros(),
        first.as_micros()
    );
    Ok(median)
}
