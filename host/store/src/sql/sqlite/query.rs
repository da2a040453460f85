//! Runs statements on a connection. Each of these blocks.

use rusqlite::{
    Connection, params_from_iter,
    types::{ToSql, Value},
};

use crate::{
    Result,
    sql::{Param, Row, Statement},
};

pub fn command(sqlite: &Connection, text: &str) -> Result<()> {
    fetch_for_each(sqlite, text, &[Vec::new()]).map(drop)
}

pub fn fetch(sqlite: &Connection, statement: &Statement) -> Result<Vec<Row>> {
    fetch_for_each(sqlite, &statement.text, &[&statement.params])
}

pub fn fetch_for_each(
    sqlite: &Connection,
    text: &str,
    sets: &[impl AsRef<[Param]>],
) -> Result<Vec<Row>> {
    let mut statement = sqlite.prepare_cached(text)?;
    let (columns, mut found) = (statement.column_count(), Vec::new());
    for params in sets {
        let mut rows = statement.query(params_from_iter(params.as_ref().iter().map(value)))?;
        while let Some(row) = rows.next()? {
            let values = (0..columns).map(|column| row.get(column));
            found.push(values.collect::<rusqlite::Result<Vec<Value>>>()?.into());
        }
    }
    Ok(found)
}

fn value(param: &Param) -> &dyn ToSql {
    match param {
        Param::Int(value) => value,
        Param::Text(value) => value,
        Param::Bytes(value) => value,
    }
}
