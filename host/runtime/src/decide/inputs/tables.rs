//! Rows of tables. The commit checks each one that was read, and its table's age, so a change to
//! other rows costs no call a second evaluation.

use std::sync::Arc;

use async_trait::async_trait;
use lockgate_api::Result;
use lockgate_gate::{Evaluation, Observed, Row};
use lockgate_store::{Need, RowState, RunTx, SeenRows};

use super::{Assumed, Assumption, Input};
use crate::{decide::case::Case, tables::TableView};

pub struct TablesInput;

struct UnchangedRows {
    view: Arc<TableView>,
    seen: SeenRows,
    answers: Vec<Row>,
    present: Vec<RowState>,
}

#[async_trait]
impl Input for TablesInput {
    /// Policies ask for rows while they run, through the case's [`TableView`].
    async fn observe(&mut self, _: &mut Observed) -> Result<()> {
        Ok(())
    }

    async fn assume(&mut self, case: &Case, evaluation: &Evaluation) -> Result<Assumed> {
        let reads: Vec<_> = evaluation.row_reads().collect();
        case.tables.check()?;
        if reads.is_empty() {
            return Ok(Assumed::Nothing);
        }
        let Some(seen) = case.tables.confirm(&reads).await? else { return Ok(Assumed::Outdated) };
        let answers = reads.iter().map(|read| read.row.clone()).collect();
        let view = Arc::clone(&case.tables);
        Ok(Assumed::Rows(Box::new(UnchangedRows { view, seen, answers, present: Vec::new() })))
    }
}

impl Assumption for UnchangedRows {
    fn add_needs(&self, needs: &mut Vec<Need>) {
        needs.push(Need::TableRows(Arc::clone(&self.seen)));
    }

    fn holds(&self, tx: &RunTx<'_>) -> bool {
        let mut rows = self.seen.iter().zip(tx.table_rows(&self.seen)).zip(&self.answers);
        rows.all(|(((row, _), present), answer)| self.view.gives(row, &present, answer))
    }

    fn reread(&mut self, tx: &RunTx<'_>) {
        self.present = tx.table_rows(&self.seen);
    }

    fn update_cache(self: Box<Self>) -> Result<()> {
        let mut was_wrong = false;
        for (((row, seen), present), answer) in self.seen.iter().zip(self.present).zip(self.answers)
        {
            if present != *seen {
                was_wrong |= !self.view.gives(row, &present, &answer);
                self.view.saw(row.clone(), present);
            }
        }
        if was_wrong {
            self.view.note_wrong_round();
        }
        Ok(())
    }
}
