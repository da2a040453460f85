//! The coverage flags of `policy test`, and what they print.

use anyhow::{Result, ensure};
use lockgate_authoring::testing::coverage::PolicyCoverage;
use lockgate_engine::Bundle;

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

    /// Fails if a policy is below the threshold.
    pub fn print(&self, policies: &[PolicyCoverage], bundle: &Bundle) -> Result<()> {
        let mut shares = Vec::new();
        for coverage @ PolicyCoverage { policy, branches, missed } in policies {
            let Some(share) = coverage.percent() else {
                terminal::line(format_args!(
                    "policy `{policy}`: its module does not measure coverage"
                ))?;
                continue;
            };
            // It is rounded down, so that 100% is only ever all of them.
            let (shown, reached) = ((share * 10.0).floor() / 10.0, coverage.reached());
            terminal::line(format_args!(
                "policy `{policy}`: {reached} of {branches} reached ({shown}%)"
            ))?;
            for branch in missed {
                let location = bundle.show_location(policy, &branch.location);
                terminal::line(format!("  not reached: {location}  {}", branch.name).trim_end())?;
            }
            shares.push((policy, share, shown));
        }
        let Some(least) = self.min_coverage else { return Ok(()) };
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
