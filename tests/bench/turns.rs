//! Puts servers under load in turn, so that a change in the machine's speed affects all alike.

use std::time::Duration;

use anyhow::Result;

use crate::{
    Args,
    airline::Airline,
    load::{self, Measured},
    servers::Server,
    stats::median_by,
};

/// Each server's median round, by rate.
pub async fn take_turns(
    servers: &mut [Server],
    args: &Args,
    airline: &Airline,
    connections: usize,
) -> Result<Vec<Measured>> {
    let mut rounds = vec![Vec::new(); servers.len()];
    for _ in 0..args.rounds {
        for (server, rounds) in servers.iter_mut().zip(&mut rounds) {
            rounds.push(
                load::drive(server, airline, connections, Duration::from_secs(args.seconds))
                    .await?,
            );
        }
    }
    println!(
        "\n{:<24}{:>12}{:>12}{:>12}   rate in each round",
        format!("{connections} at once"),
        "calls/s",
        "median µs",
        "p99 µs"
    );
    let report = |(server, rounds): (&Server, Vec<Measured>)| {
        let rates: Vec<_> = rounds.iter().map(|round| round.rate as u64).collect();
        let middle = median_by(rounds, |round| round.rate);
        let (median, p99) = (middle.median.as_micros(), middle.p99.as_micros());
        println!("{:<24}{:>12.0}{median:>12}{p99:>12}   {rates:?}", server.name, middle.rate);
        middle
    };
    Ok(servers.iter().zip(rounds).map(report).collect())
}
