//! Sends calls that have no record through two bundles, each with its own counters and history.

use lockgate_api::{BacktestReport, Result, Standing};
use lockgate_gate::{Answer, Row, RunId};
use lockgate_runtime::policies::Lacking;

use super::comparison::Comparison;
use crate::simulation::{SimulatedCall, SimulatedRuns, ToolOutput};

pub struct CallsBacktest {
    /// The baseline, and then the candidate.
    sides: [SimulatedRuns; 2],
    comparison: Comparison,
}

impl CallsBacktest {
    pub fn new(candidate: SimulatedRuns, against: SimulatedRuns) -> Self {
        let comparison = Comparison::new(candidate.bundle().reference());
        Self { sides: [against, candidate], comparison }
    }

    pub fn add_intent(&mut self, run: &RunId, text: &str) {
        self.sides.iter_mut().for_each(|side| side.tell(run, text));
    }

    /// `label` stands for the call's run in the report.
    pub fn add_call(
        &mut self,
        label: &str,
        call: SimulatedCall<'_>,
        is_approved: bool,
        output: Option<&ToolOutput>,
    ) -> Result<()> {
        let is_screened = self.sides.iter().any(|side| side.bundle().screens(&call.call.tool));
        let [old, new] = self.sides.each_mut().map(|side| -> Result<_> {
            let (first, allowed) = side.decide_and_approve(call, is_approved)?;
            let report = |(allowed, output)| side.report(call, allowed, output);
            let screening = allowed.as_ref().zip(output).map(report).transpose()?;
            Ok((first, allowed.is_some(), screening))
        });
        let ((before, old_ran, old), (after, new_ran, new)) = (old?, new?);
        let comparison = &mut self.comparison;
        if lacks_table(&before.answers) || lacks_table(&after.answers) {
            comparison.add_lacking(Lacking::Table);
            return Ok(());
        }
        comparison.add_call(label, call.call, (Standing::of(&before), &before.answers), &after);
        match old.zip(new) {
            _ if !(is_screened && old_ran && new_ran) => {}
            None => comparison.report.not_known.result += 1,
            Some((old, new)) if lacks_table(&old.answers) || lacks_table(&new.answers) => {
                comparison.add_lacking(Lacking::Table);
            }
            Some((old, new)) => {
                comparison.add_result(
                    label,
                    call.call,
                    &new.returned,
                    [&old.answers, &new.answers],
                );
            }
        }
        Ok(())
    }

    pub fn finish(self, runs: u64) -> BacktestReport {
        BacktestReport { runs, ..self.comparison.finish() }
    }
}

fn lacks_table(answers: &[Answer]) -> bool {
    answers.iter().flat_map(|answer| &answer.row_reads).any(|read| read.row == Row::NoTable)
}
