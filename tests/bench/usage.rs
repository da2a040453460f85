//! What a process has used, as Linux counts it in `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// The unit of `/proc/PID/stat`, on every Linux.
const TICKS_IN_A_SECOND: f64 = 100.0;

/// The time that all its threads have run, in user and kernel mode.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    user_and_kernel_seconds(pid, 11)
}

/// It counts each process that this one has waited for, and those that they waited for in turn.
pub fn cpu_seconds_of_children() -> Result<f64> {
    user_and_kernel_seconds(std::process::id(), 13)
}

/// What the process has sent to a disk, in whole pages.
pub fn bytes_written(pid: u32) -> Result<f64> {
    number_after(pid, "io", "write_bytes:")
}

pub fn peak_megabytes(pid: u32) -> Result<f64> {
    Ok(number_after(pid, "status", "VmHWM:")? * 1024.0 / 1e6)
}

/// `position` is that of the first of the two fields, counted from the one after the name.
fn user_and_kernel_seconds(pid: u32, position: usize) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("no name in the process's stat")?;
    let ticks = fields.split(' ').skip(position).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_IN_A_SECOND)
}

fn number_after(pid: u32, file: &str, label: &str) -> Result<f64> {
    let path = format!("/proc/{pid}/{file}");
    let text = fs::read_to_string(&path)?;
    let number = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(number.with_context(|| format!("{path} has no `{label}`"))?.parse()?)
}
