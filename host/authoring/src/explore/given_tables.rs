//! The tables that a search reads, and what it cannot try of tables, history and results.

use std::{collections::BTreeSet, sync::Arc};

use lockgate_engine::{LoadedBundle, TESTS_FILE};
use lockgate_gate::ToolSet;

use crate::{simulation::GivenTables, testing::cases::Case};

/// Each table that a version declares, with every row that any of these cases gives it.
pub fn tables_for(bundles: &[&LoadedBundle], cases: &[Case]) -> GivenTables {
    let declared = bundles.iter().flat_map(|bundle| bundle.tables());
    let mut all = GivenTables(declared.map(|name| (name.clone(), Arc::default())).collect());
    // Most cases share the tables at the top of their file.
    let mut seen = BTreeSet::new();
    for (name, rows) in cases.iter().flat_map(Case::tables).flat_map(|tables| &tables.0) {
        if let Some(merged) = all.0.get_mut(name).filter(|_| seen.insert((name, Arc::as_ptr(rows))))
        {
            let merged = Arc::make_mut(merged);
            for (key, value) in rows.iter() {
                merged.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
    }
    all
}

/// What these versions depend on, and a search of single calls does not vary.
pub fn gaps(bundles: &[&LoadedBundle], tables: &GivenTables, sets: &[ToolSet]) -> Vec<String> {
    let gap = |(name, rows): (_, &Arc<lockgate_tables::Rows>)| match rows.len() {
        0 => {
            format!("the table `{name}` was taken to be empty, since {TESTS_FILE} gives it no row")
        }
        _ => format!("the table `{name}` had only the rows that {TESTS_FILE} gives it"),
    };
    let mut gaps: Vec<_> = tables.0.iter().map(gap).collect();
    if bundles.iter().any(|bundle| bundle.keeps_history()) {
        gaps.push(
            "a policy reads the run's history, and only calls with no intent, earlier call or \
             result before them were tried"
                .into(),
        );
    }
    if bundles.iter().any(|bundle| !screened_tools(bundle, sets).is_empty()) {
        gaps.push("a policy screens results, and no result was tried".into());
    }
    gaps
}

pub fn screened_tools<'a>(bundle: &LoadedBundle, sets: &'a [ToolSet]) -> BTreeSet<&'a str> {
    let names = sets.iter().flat_map(ToolSet::iter).map(|tool| tool.name.as_str());
    names.filter(|name| bundle.screens(name)).collect()
}
