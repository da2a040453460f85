//! `--data`: tables from files, for the commands that need no server.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use lockgate_authoring::simulation::GivenTables;
use lockgate_gate::Name;
use lockgate_tables::{Keying, Layout, Rows};
use serde::de::IgnoredAny;

use crate::terminal;

#[derive(clap::Args)]
#[group(id = "tables")]
pub struct DataArgs {
    /// A table, from CSV, JSON or JSON Lines as `data put` reads them. May be given several times.
    #[arg(long, value_name = "NAME=FILE", value_parser = named)]
    data: Vec<(Name, String)>,
    /// The column or field that holds a table's keys.
    #[arg(long, value_name = "NAME=COLUMN", value_parser = named)]
    data_key: Vec<(Name, String)>,
}

impl DataArgs {
    /// Reads those of the files whose tables are `declared`.
    pub fn read(&self, declared: &[Name]) -> Result<GivenTables> {
        let (files, keys) = (unique("--data", &self.data)?, unique("--data-key", &self.data_key)?);
        for name in keys.keys() {
            ensure!(files.contains_key(name), "--data-key: there is no `--data {name}=FILE`");
        }
        let mut tables = GivenTables::default();
        for (name, file) in files {
            if declared.contains(name) {
                let keying = Keying::by(keys.get(name).copied());
                let (rows, layout) = lockgate_tables::read_file_for(Path::new(file), &keying)?;
                if let (None, Layout::Column(column)) = (keying.column, layout)
                    && has_several_columns(&rows)
                {
                    let note = format!(
                        "the keys of `{name}` are from its first column, `{column}`; \
                         --data-key {name}=COLUMN names another"
                    );
                    terminal::report("note", note);
                }
                tables.0.insert(name.clone(), Arc::new(rows));
            } else {
                let problem = format!("--data: `{name}` is not among the `tables` of bundle.toml");
                terminal::report("warning", problem);
            }
        }
        Ok(tables)
    }
}

fn has_several_columns(rows: &Rows) -> bool {
    let columns = |row: &String| serde_json::from_str::<BTreeMap<String, IgnoredAny>>(row);
    rows.values().any(|row| columns(row).is_ok_and(|columns| columns.len() > 1))
}

fn unique<'a>(flag: &str, pairs: &'a [(Name, String)]) -> Result<BTreeMap<&'a Name, &'a str>> {
    let mut by_name = BTreeMap::new();
    for (name, value) in pairs {
        ensure!(by_name.insert(name, value.as_str()).is_none(), "{flag}: `{name}` is given twice");
    }
    Ok(by_name)
}

fn named(text: &str) -> Result<(Name, String), String> {
    let parts = text.split_once('=').filter(|(_, value)| !value.is_empty());
    let (name, value) = parts.ok_or("expected a table's name, `=` and a value")?;
    Ok((name.parse().map_err(|rule| format!("{rule}"))?, value.into()))
}
