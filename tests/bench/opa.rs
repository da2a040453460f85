//! Lockgate and OPA side by side on the airline calls.

use std::path::Path;

use anyhow::Result;

use crate::{
    Args, RUNS, Targets,
    airline::Airline,
    creating,
    disk::sync_time,
    evaluate, hook,
    servers::{Database, Server},
    turns::take_turns,
};

pub async fn compare(
    args: &Args,
    airline: &Airline,
    scratch: &Path,
    targets: &mut Targets,
) -> Result<()> {
    if !args.only_load {
        hook::measure(args, airline, scratch, targets).await?;
        evaluate::compare(args, airline, scratch, targets)?;
    }
    if args.no_load {
        return Ok(());
    }

    let mut servers = [
        Server::lockgate("Lockgate, SQLite", args, airline, scratch, Database::Sqlite, RUNS)
            .await?,
        Server::opa("OPA, decision log", args, Some(&scratch.join("opa.log"))).await?,
        Server::lockgate("Lockgate, PostgreSQL", args, airline, scratch, Database::Postgres, RUNS)
            .await?,
        Server::opa("OPA, no log", args, None).await?,
    ];
    let written_before = servers[0].bytes_written()?;
    let busy = take_turns(&mut servers, args, airline, 64).await?;
    // OPA had the last turn, so by now the indexing and the log have caught up.
    let written_each = (servers[0].bytes_written()? - written_before) / servers[0].calls as f64;
    let alone = take_turns(&mut servers, args, airline, 1).await?;
    let creating = creating::time(args, &servers[0]).await?;
    println!();
    let (ours, logging, silent) = (busy[0], busy[1], busy[3]);
    targets.at_least(
        "SQLite's rate at 64 connections over OPA's with its log",
        ours.rate / logging.rate,
        2.0,
    );
    targets.at_least("over OPA's with no log", ours.rate / silent.rate, 1.0);
    targets.at_most(
        "its p99 over the better of OPA's",
        ours.p99.div_duration_f64(logging.p99.min(silent.p99)),
        1.0,
    );
    targets.at_most("KB written for each of those decisions", written_each / 1e3, 5.0);
    let behind =
        alone[0].median.saturating_sub(alone[1].median).div_duration_f64(sync_time(scratch)?);
    targets.at_most("its median at one connection past OPA's with its log, in syncs", behind, 1.0);
    targets.at_most(
        "creating that run, in decisions",
        creating.div_duration_f64(alone[0].median),
        20.0,
    );
    targets.at_least("PostgreSQL's rate over OPA's with its log", busy[2].rate / busy[1].rate, 0.5);
    targets.at_most("the server's peak resident memory, MB", servers[0].peak_megabytes()?, 200.0);
    servers[1].check_log()
}
