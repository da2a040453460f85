//! `object.*`.

use std::collections::BTreeMap;

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::Value;

type Object = BTreeMap<Value, Value>;

pub const BUILTINS: &[Builtin] = &[
    builtin("object.get", 3, |args, _| {
        let object = args.at(0).object()?;
        let found = match &args[1] {
            Value::Array(path) => path.iter().try_fold(&args[0], |value, key| value.get(key)),
            key => object.get(key),
        };
        ok(found.unwrap_or(&args[2]))
    }),
    builtin("object.keys", 1, |args, _| ok(Value::set(args.at(0).object()?.keys()))),
    builtin("object.filter", 2, |args, _| {
        let object = args.at(0).object()?;
        ok(Value::object(keys(args)?.into_iter().filter_map(|key| object.get_key_value(key))))
    }),
    builtin("object.remove", 2, |args, _| {
        let mut object = args.at(0).object()?.clone();
        for key in keys(args)? {
            object.remove(key);
        }
        ok(object)
    }),
    builtin("object.union", 2, |args, _| {
        ok(merge(args.at(0).object()?.clone(), args.at(1).object()?))
    }),
    builtin("object.union_n", 1, |args, _| union_n(args)),
    builtin("object.subset", 2, |args, _| match (&args[0], &args[1]) {
        (Value::Array(whole), Value::Set(part)) => {
            // In OPA not even the empty set is part of an empty array.
            ok(!whole.is_empty() && part.iter().all(|item| whole.contains(item)))
        }
        (whole, part) => ok(is_subset(whole, part)
            .ok_or("expected two objects, two sets, two arrays, or an array and a set")?),
    }),
];

fn keys(args: &[Value]) -> Result<Vec<&Value>, String> {
    match &args[1] {
        Value::Array(keys) => Ok(keys.iter().collect()),
        Value::Object(entries) => Ok(entries.keys().collect()),
        Value::Set(keys) => Ok(keys.iter().collect()),
        _ => Err(args.at(1).expected("an array, an object or a set")),
    }
}

fn union_n(args: &[Value]) -> Answer {
    let mut merged = Object::new();
    for object in args.at(0).array()? {
        merged = merge(merged, args.at(0).member(object).object()?);
    }
    ok(merged)
}

fn merge(mut earlier: Object, later: &Object) -> Object {
    for (key, value) in later {
        let merged = match (earlier.get(key), value) {
            (Some(Value::Object(old)), Value::Object(new)) => merge(Object::clone(old), new).into(),
            _ => value.clone(),
        };
        earlier.insert(key.clone(), merged);
    }
    earlier
}

/// `None` unless they are collections of one type.
fn is_subset(whole: &Value, part: &Value) -> Option<bool> {
    Some(match (whole, part) {
        (Value::Set(whole), Value::Set(part)) => part.is_subset(whole),
        (Value::Array(whole), Value::Array(part)) => {
            part.is_empty() || whole.windows(part.len()).any(|run| run == **part)
        }
        (Value::Object(whole), Value::Object(part)) => part.iter().all(|(key, part)| {
            whole
                .get(key)
                .is_some_and(|whole| is_subset(whole, part).unwrap_or_else(|| whole == part))
        }),
        _ => return None,
    })
}
