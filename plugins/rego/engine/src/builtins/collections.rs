//! Arrays, sets and graphs.

use std::collections::BTreeSet;

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("count", 1, |args, _| match &args[0] {
        Value::String(text) => ok(text.chars().count()),
        Value::Array(items) => ok(items.len()),
        Value::Object(entries) => ok(entries.len()),
        Value::Set(members) => ok(members.len()),
        _ => Err(args.at(0).expected("a string, an array, an object or a set")),
    }),
    builtin("max", 1, |args, _| Ok(values(args, 0)?.into_iter().max())),
    builtin("min", 1, |args, _| match &args[0] {
        // OPA passes over a null in a set that has anything else.
        Value::Set(members) if members.len() > 1 => {
            Ok(members.iter().find(|member| **member != Value::Null).cloned())
        }
        _ => Ok(values(args, 0)?.into_iter().rev().min()),
    }),
    builtin("sort", 1, |args, _| {
        let mut items = values(args, 0)?;
        items.sort();
        ok(items)
    }),
    builtin("all", 1, |args, _| ok(values(args, 0)?.iter().all(|item| *item == true.into()))),
    builtin("any", 1, |args, _| ok(values(args, 0)?.contains(&true.into()))),
    builtin("internal.member_2", 2, |args, _| match &args[1] {
        Value::Array(items) => ok(items.contains(&args[0])),
        Value::Object(entries) => ok(entries.values().any(|value| *value == args[0])),
        Value::Set(members) => ok(members.contains(&args[0])),
        _ => ok(false),
    }),
    builtin("internal.member_3", 3, |args, _| ok(args[2].get(&args[0]) == Some(&args[1]))),
    builtin("array.concat", 2, |args, _| ok([args.at(0).array()?, args.at(1).array()?].concat())),
    builtin("array.reverse", 1, |args, _| ok(Value::array(args.at(0).array()?.iter().rev()))),
    builtin("array.flatten", 1, |args, _| {
        let items = args.at(0).array()?.iter();
        ok(Value::array(
            items.flat_map(|item| item.as_array().unwrap_or(std::slice::from_ref(item))),
        ))
    }),
    builtin("array.slice", 3, |args, _| {
        let items = args.at(0).array()?;
        let stop = args.at(2).index()?.clamp(0, items.len() as i64);
        ok(items[args.at(1).index()?.clamp(0, stop) as usize..stop as usize].to_vec())
    }),
    builtin("and", 2, |args, _| ok(Value::set(args.at(0).set()?.intersection(args.at(1).set()?)))),
    builtin("or", 2, |args, _| ok(Value::set(args.at(0).set()?.union(args.at(1).set()?)))),
    builtin("set_diff", 2, |args, _| difference(args)),
    builtin("union", 1, |args, _| ok(Value::set(sets(args)?.into_iter().flatten()))),
    builtin("intersection", 1, |args, _| {
        let sets = sets(args)?;
        let candidates = sets.first().copied().into_iter().flatten();
        ok(Value::set(candidates.filter(|member| sets.iter().all(|set| set.contains(member)))))
    }),
    builtin("graph.reachable", 2, |args, _| reachable(args)),
    builtin("graph.reachable_paths", 2, |args, _| reachable_paths(args)),
];

pub fn difference(args: &[Value]) -> Answer {
    ok(Value::set(args.at(0).set()?.difference(args.at(1).set()?)))
}

fn values(args: &[Value], index: usize) -> Result<Vec<Value>, String> {
    Ok(args.at(index).members()?.into_iter().map(Value::from).collect())
}

fn sets(args: &[Value]) -> Result<Vec<&BTreeSet<Value>>, String> {
    args.at(0).set()?.iter().map(|set| args.at(0).member(set).set()).collect()
}

fn neighbours(edges: &Value) -> Vec<&Value> {
    match edges {
        Value::Array(nodes) => nodes.iter().collect(),
        Value::Set(nodes) => nodes.iter().collect(),
        _ => Vec::new(),
    }
}

fn reachable(args: &[Value]) -> Answer {
    let (graph, mut pending) = (args.at(0).object()?, values(args, 1)?);
    let mut reached = BTreeSet::new();
    while let Some(node) = pending.pop() {
        if let Some(edges) = graph.get(&node)
            && reached.insert(node)
        {
            pending.extend(neighbours(edges).into_iter().cloned());
        }
    }
    ok(reached)
}

/// A path ends where it would leave the graph, or come to a node that it has passed. As in
/// OPA, its first step may be a loop.
fn reachable_paths(args: &[Value]) -> Answer {
    let graph = args.at(0).object()?;
    let mut paths = BTreeSet::new();
    let starts = values(args, 1)?.into_iter().filter(|node| graph.contains_key(node));
    let mut pending: Vec<Vec<Value>> = starts.map(|node| vec![node]).collect();
    while let Some(path) = pending.pop() {
        let next = path.last().and_then(|node| graph.get(node)).map(neighbours).unwrap_or_default();
        let continues =
            |node: &&Value| graph.contains_key(node) && (path.len() == 1 || !path.contains(node));
        let extended = |node: &Value| path.iter().chain([node]).cloned().collect();
        pending.extend(next.iter().copied().filter(continues).map(extended));
        if next.is_empty() || !next.iter().all(continues) {
            paths.insert(Value::from(path));
        }
    }
    ok(paths)
}
