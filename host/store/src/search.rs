//! Finding a tenant's runs.

use lockgate_gate::Name;

use crate::{
    Result, RunProgress, Store,
    sql::{Row, params, sql},
};

#[derive(Clone, Debug)]
pub struct RunFilter {
    pub tenant: Name,
    /// Each must be somewhere in the run's terms.
    pub words: Vec<String>,
    pub is_ended: Option<bool>,
    pub has_cards: Option<bool>,
    /// Only runs with a lower number are found.
    pub before: u64,
    pub limit: u64,
}

pub struct FoundRun {
    pub number: u64,
    pub frozen: String,
    pub progress: RunProgress,
}

impl Store {
    /// Newest first.
    pub async fn find_runs(&self, filter: &RunFilter) -> Result<Vec<FoundRun>> {
        let mut text = format!(
            "SELECT number, frozen, {} FROM runs CROSS JOIN run_state WHERE tenant = ? AND number < ? AND run = number",
            RunProgress::COLUMNS
        );
        let mut params = Vec::from(params![&filter.tenant, filter.before]);
        for (column, wanted) in [("ended", filter.is_ended), ("pending_cards", filter.has_cards)] {
            if let Some(wanted) = wanted {
                text += &format!(" AND {column} {} 0", if wanted { ">" } else { "=" });
            }
        }
        for word in &filter.words {
            text += " AND terms LIKE ? ESCAPE '!'";
            let literal = word.replace('!', "!!").replace('%', "!%").replace('_', "!_");
            params.push(format!("%{literal}%").into());
        }
        params.push(filter.limit.into());
        let read = |row: &mut Row| {
            Ok(FoundRun {
                number: row.count()?,
                frozen: row.next()?,
                progress: RunProgress::read(row)?,
            })
        };
        self.database.fetch_all(sql(text + " ORDER BY number DESC LIMIT ?", params), read).await
    }
}
