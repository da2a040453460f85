//! Which rules, Rego lines and Cedar policies the cases reached.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use lockgate_engine::Bundle;
use lockgate_gate::Name;
use lockgate_policy::description::{Description, Named};

use crate::{Failed, terminal};

#[derive(clap::Args)]
#[group(id = "coverage-flags")]
pub struct Args {
    /// Show the rules, Rego lines and Cedar policies that no case reached.
    #[arg(long)]
    coverage: bool,
    /// The same, and fail if the cases reach less than this percentage of any policy's.
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    min_coverage: Option<f64>,
}

pub type Descriptions = Vec<(Name, Option<Description>)>;

/// Each policy's branches, in the order that it numbers them.
pub struct Branches(BTreeMap<Name, Vec<Named>>);

#[derive(Default)]
pub struct Coverage {
    reached: BTreeMap<Name, BTreeSet<Named>>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("expected a number from 0 to 100")
}

impl Args {
    pub fn is_wanted(&self) -> bool {
        self.coverage || self.min_coverage.is_some()
    }
}

impl From<Descriptions> for Branches {
    fn from(described: Descriptions) -> Self {
        let branches =
            |(policy, own): (_, Option<Description>)| (policy, own.unwrap_or_default().branches);
        Self(described.into_iter().map(branches).collect())
    }
}

impl Coverage {
    pub fn add(&mut self, branches: &Branches, policy: &Name, reached: &[u32]) {
        let Some(branches) = branches.0.get(policy) else { return };
        let reached = reached.iter().filter_map(|index| branches.get(*index as usize));
        self.reached.entry(policy.clone()).or_default().extend(reached.cloned());
    }

    /// Fails if a policy is below the threshold.
    pub fn print(&self, args: &Args, branches: &Branches, bundle: &Bundle) -> Result<()> {
        let mut shares = Vec::new();
        for (policy, all) in &branches.0 {
            if all.is_empty() {
                terminal::line(format_args!(
                    "policy `{policy}`: its module does not measure coverage"
                ))?;
                continue;
            }
            let is_reached =
                |branch: &&Named| self.reached.get(policy).is_some_and(|set| set.contains(branch));
            let missed: Vec<_> = all.iter().filter(|branch| !is_reached(branch)).collect();
            let reached = all.len() - missed.len();
            let share = 100.0 * reached as f64 / all.len() as f64;
            // Rounded down, so that 100% is only ever all of them.
            let shown = (share * 10.0).floor() / 10.0;
            terminal::line(format_args!(
                "policy `{policy}`: {reached} of {} reached ({shown}%)",
                all.len()
            ))?;
            for Named { name, place } in missed {
                let line =
                    format!("  not reached: {}  {name}", bundle.show_location(policy, place));
                terminal::line(line.trim_end())?;
            }
            shares.push((policy, share, shown));
        }
        let Some(least) = args.min_coverage else { return Ok(()) };
        ensure!(!shares.is_empty(), "--min-coverage needs a policy in rules, Rego or Cedar");
        match shares.into_iter().find(|(_, share, _)| *share < least) {
            Some((policy, _, shown)) => Err(Failed(format!(
                "the cases reach {shown}% of policy `{policy}`, and not {least}%"
            ))
            .into()),
            None => Ok(()),
        }
    }
}
