//! A code reaches the ledger, so it must be one that the policy writes out, and not part of a call.

use std::collections::BTreeSet;

use rego_engine::Value;

use crate::{details::is_code, project::Project};

/// Each string in a module, and each value of an object in data, that could be a code.
pub fn written_in(project: &Project) -> BTreeSet<&'static str> {
    let mut codes = BTreeSet::new();
    for source in project.policy_modules().filter_map(|module| project.sources.get(module.file)) {
        codes.extend(source.text.split(['"', '`']).filter(|piece| is_code(piece)));
    }
    add_from_data(&project.data, &mut codes);
    // The SDK wants a constant, and these last as long as the module's memory does.
    codes.into_iter().map(|code| &*String::from(code).leak()).collect()
}

fn add_from_data<'a>(data: &'a Value, codes: &mut BTreeSet<&'a str>) {
    let mut pending = vec![data];
    while let Some(value) = pending.pop() {
        if let Some(entries) = value.as_object() {
            codes.extend(entries.values().filter_map(Value::as_str).filter(|text| is_code(text)));
            pending.extend(entries.values());
        }
        pending.extend(value.as_array().unwrap_or_default());
    }
}
