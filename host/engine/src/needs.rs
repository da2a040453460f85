//! What a policy needs of its runs, by its own account. A run pays only for what its policies need.

use lockgate_gate::{Name, tool_matches};
use lockgate_results::Selector;
use serde::Deserialize;
use serde_json::value::RawValue;
use wasmtime::{Store, component::Instance};

use crate::{bindings::types, inspect, sandbox::Guest};

pub(crate) const SCREEN_EXPORT: &str = "screen-result";
const NEEDS_EXPORT: &str = "needs";

/// A field that a later version adds may be a restriction, which this one must not drop unawares.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Needs {
    pub history: bool,
    results: Vec<String>,
    tables: Vec<String>,
    selectors: Vec<Box<RawValue>>,
}

impl Needs {
    /// Asks a configured instance. A module without the export needs nothing.
    pub fn of(store: &mut Store<Guest>, instance: &Instance) -> wasmtime::Result<Self> {
        if instance.get_export_index(&mut *store, None, NEEDS_EXPORT).is_none() {
            let screens = instance.get_export_index(&mut *store, None, SCREEN_EXPORT).is_some();
            wasmtime::ensure!(!screens, "it is not exported, and `{SCREEN_EXPORT}` is");
            return Ok(Self::default());
        }
        let (json,): (String,) = inspect::call(store, instance, NEEDS_EXPORT, ())?;
        let needs: Self = inspect::read(&json)?;
        if !needs.results.is_empty() {
            instance.get_typed_func::<(&types::Call,), (types::Verdict,)>(store, SCREEN_EXPORT)?;
        }
        Ok(needs)
    }

    /// Fails if the policy names a table that its bundle does not declare, or a selector that is wrong.
    pub fn check(&self, declared: &[Name]) -> Result<(), String> {
        let is_declared = |table: &&String| declared.iter().any(|name| name.as_str() == *table);
        if let Some(table) = self.tables.iter().find(|table| !is_declared(table)) {
            return Err(undeclared(table, declared));
        }
        for selector in &self.selectors {
            Selector::parse(selector.get())
                .map_err(|error| format!("has a selector that cannot be used: {error}"))?;
        }
        Ok(())
    }

    pub fn screens_any_tool(&self) -> bool {
        !self.results.is_empty()
    }

    pub fn screens(&self, tool: &str) -> bool {
        self.results.iter().any(|pattern| tool_matches(pattern, tool))
    }
}

pub(crate) fn undeclared(table: &str, declared: &[Name]) -> String {
    let table: String = table.chars().take(64).collect();
    let remedy = match declared {
        [] => format!("write `tables = [{table:?}]` there, under the bundle's name"),
        _ => {
            let names: Vec<_> = declared.iter().map(Name::as_str).collect();
            format!("its `tables` are {}", names.join(", "))
        }
    };
    format!("reads the table {table:?}, which bundle.toml does not declare: {remedy}")
}
