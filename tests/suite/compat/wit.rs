//! The WIT only grows: the host may offer more, and may ask for nothing new.

use std::{collections::BTreeSet, fs};

use wit_parser::{Function, Resolve, Type, TypeDefKind, WorldItem};

use super::releases;

const WIT: &str = include_str!("../../../wit/policy.wit");

/// Each thing that the world imports, and each that it exports, with its types spelled out.
fn contract(text: &str) -> [BTreeSet<String>; 2] {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("policy.wit", text).unwrap();
    let world = &resolve.worlds[resolve.select_world(&[package], Some("policy")).unwrap()];
    let name = &resolve.packages[package].name;
    let prefix =
        format!("{}:{}@{}", name.namespace, name.name, name.version.as_ref().unwrap().major);
    [&world.imports, &world.exports].map(|items| {
        let lines = items.values().flat_map(|item| members(&resolve, item));
        lines.map(|line| format!("{prefix} {line}")).collect()
    })
}

fn members(resolve: &Resolve, item: &WorldItem) -> Vec<String> {
    match item {
        WorldItem::Function(function) => vec![signature(resolve, function)],
        WorldItem::Type { id, .. } => vec![shape(resolve, &Type::Id(*id))],
        WorldItem::Interface { id, .. } => {
            let interface = &resolve.interfaces[*id];
            let types = interface
                .types
                .iter()
                .map(|(name, id)| format!("{name} = {}", shape(resolve, &Type::Id(*id))));
            let functions =
                interface.functions.values().map(|function| signature(resolve, function));
            types
                .chain(functions)
                .map(|line| format!("{}.{line}", interface.name.as_ref().unwrap()))
                .collect()
        }
    }
}

fn signature(resolve: &Resolve, function: &Function) -> String {
    let params = function
        .params
        .iter()
        .map(|param| format!("{}: {}", param.name, shape(resolve, &param.ty)));
    let result = function.result.map(|result| shape(resolve, &result)).unwrap_or_default();
    format!("{}({}) {result}", function.name, joined(params))
}

fn shape(resolve: &Resolve, of: &Type) -> String {
    let Type::Id(id) = of else { return format!("{of:?}") };
    let inner = |of: &Type| shape(resolve, of);
    let optional = |of: &Option<Type>| of.as_ref().map(inner).unwrap_or_default();
    let kind = &resolve.types[*id].kind;
    let parts = match kind {
        TypeDefKind::Type(of) => return inner(of),
        TypeDefKind::List(of) | TypeDefKind::Option(of) => inner(of),
        TypeDefKind::Result(result) => joined([&result.ok, &result.err].map(optional)),
        TypeDefKind::Enum(all) => joined(all.cases.iter().map(|case| case.name.clone())),
        TypeDefKind::Record(record) => joined(
            record.fields.iter().map(|field| format!("{}: {}", field.name, inner(&field.ty))),
        ),
        TypeDefKind::Variant(all) => {
            joined(all.cases.iter().map(|case| format!("{}({})", case.name, optional(&case.ty))))
        }
        other => panic!("this test cannot yet compare a {}", other.as_str()),
    };
    format!("{}<{parts}>", kind.as_str())
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

fn breaks(then: &str, now: &str) -> Vec<String> {
    let ([offered, asked], [offers, asks]) = (contract(then), contract(now));
    offered.difference(&offers).chain(asked.symmetric_difference(&asks)).cloned().collect()
}

#[test]
fn the_wit_has_only_grown_since_each_release() {
    for release in releases() {
        assert_eq!(breaks(&fs::read_to_string(release.join("policy.wit")).unwrap(), WIT), [""; 0]);
    }
}

#[test]
fn a_new_function_of_the_context_is_the_only_growth() {
    for (from, to, is_a_break) in [
        ("now: func", "today: func() -> u32; now: func", false),
        ("now: func", "time: func", true),
        ("tool: string,", "tool: string, run: string,", true),
        ("{ never, maybe, always }", "{ never, always, maybe }", true),
        ("export evaluate", "export stop: func(); export evaluate", true),
        ("policy@1.", "policy@2.", true),
    ] {
        assert!(WIT.contains(from), "{from}");
        assert_eq!(!breaks(WIT, &WIT.replace(from, to)).is_empty(), is_a_break, "{to}");
    }
}
