//! A tool set on the first line, and a call's arguments on the rest. The set reloads as it was,
//! and no schema may panic or hang on them.

#![no_main]

use lockgate_gate::{Limits, ToolSet, json, schema::Schema};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (tools, arguments) = text.split_once('\n').unwrap_or((text, "{}"));
    let limits = Limits::default();
    let Ok(set) = ToolSet::parse(tools, &limits) else { return };
    let again = ToolSet::parse(set.canonical(), &limits).expect("a stored tool set reloads");
    assert_eq!(again.digest(), set.digest());

    let (Ok(tools), Ok(arguments)) = (json::parse(tools, 64), json::parse(arguments, 64)) else {
        return;
    };
    if let Ok(schema) = Schema::compile(&tools[0]["inputSchema"], &limits.schema) {
        drop(schema.validate(&arguments, limits.schema.work / 100));
    }
});
