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
        if let Some(lacking) = table_lacking([&before.answers, &after.answers]) {
            comparison.add_lacking(lacking);
            return Ok(());
        }
        comparison.add_call(label, call.call, (Standing::of(&before), &before.answers), &after);
        match old.zip(new) {
            _ if !(is_screened && old_ran && new_ran) => {}
            None => comparison.report.not_known.result += 1,
            Some((old, new)) => {
                let answers: [&[Answer]; 2] = [&old.answers, &new.answers];
                match table_lacking(answers) {
                    Some(lacking) => comparison.add_lacking(lacking),
                    None => comparison.add_result(label, call.call, &new.returned, answers),
                }
            }
        }
        Ok(())
    }

    pub fn finish(self, runs: u64) -> BacktestReport {
        BacktestReport { runs, ..self.comparison.finish() }
    }
}

fn table_lacking(answers: [&[Answer]; 2]) -> Option<Lacking> {
    let mut reads = answers.into_iter().flatten().flat_map(|answer| &answer.row_reads);
    reads.find(|read| read.row == Row::NoTable).map(|read| Lacking::Table(read.table.clone()))
}
