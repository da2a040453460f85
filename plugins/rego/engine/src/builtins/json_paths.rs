//! `json.filter`, `json.remove` and `json.patch`, which name parts of a value by their paths.

use std::rc::Rc;

use super::{Answer, Builtin, Operand, Operands, builtin, ok};
use crate::Value;

pub const BUILTINS: &[Builtin] = &[
    builtin("json.filter", 2, |args, _| select(args, Selected::Stay)),
    builtin("json.remove", 2, |args, _| select(args, Selected::Go)),
    builtin("json.patch", 2, |args, _| {
        let mut document = Some(args[0].clone());
        for operation in args.at(1).array()? {
            apply(&mut document, args.at(1).member(operation))?;
        }
        ok(document.ok_or("the whole document is removed")?)
    }),
];

const NO_SUCH_PATH: &str = "the path is not in the document";

#[derive(Clone, Copy, PartialEq)]
enum Selected {
    Stay,
    Go,
}

fn path(operand: Operand) -> Result<Vec<Value>, String> {
    match operand.value {
        Value::Array(keys) => Ok(keys.to_vec()),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::String(text) => {
            let keys = text.trim_start_matches('/').split('/');
            Ok(keys.map(|key| key.replace("~1", "/").replace("~0", "~").into()).collect())
        }
        _ => Err(operand.expected("a path, which is a string or an array,")),
    }
}

fn select(args: &[Value], selected: Selected) -> Answer {
    args.at(0).object()?;
    let paths = args.at(1).members()?.into_iter().map(path).collect::<Result<Vec<_>, _>>()?;
    let paths: Vec<&[Value]> = paths.iter().map(Vec::as_slice).collect();
    ok(prune(&args[0], &paths, selected))
}

fn prune(value: &Value, paths: &[&[Value]], selected: Selected) -> Value {
    let child = |key: &Value, child: &Value| {
        let rests = paths.iter().filter_map(|path| path.strip_prefix(std::slice::from_ref(key)));
        let rests: Vec<_> = rests.collect();
        if rests.is_empty() {
            (selected == Selected::Go).then(|| child.clone())
        } else if rests.iter().any(|rest| rest.is_empty()) {
            (selected == Selected::Stay).then(|| child.clone())
        } else {
            Some(prune(child, &rests, selected))
        }
    };
    match value {
        Value::Array(items) => {
            let items = items.iter().enumerate();
            Value::array(items.filter_map(|(at, item)| child(&at.to_string().into(), item)))
        }
        Value::Object(entries) => {
            Value::object(entries.iter().filter_map(|(key, value)| Some((key, child(key, value)?))))
        }
        Value::Set(members) => {
            Value::set(members.iter().filter_map(|member| child(member, member)))
        }
        _ => value.clone(),
    }
}

/// The document is `None` once its root has been removed.
fn apply(document: &mut Option<Value>, operation: Operand) -> Result<(), String> {
    operation.object()?;
    let field =
        |name: &str| operation.field(name).ok_or_else(|| format!("an operation has no `{name}`"));
    let target = path(field("path")?)?;
    let added = match field("op")?.string()? {
        "add" => field("value")?.into(),
        "remove" => return edit(document, &target, None),
        "replace" => {
            edit(document, &target, None)?;
            field("value")?.into()
        }
        "copy" => find(document, &path(field("from")?)?)?,
        "move" => {
            let source = path(field("from")?)?;
            let moved = find(document, &source)?;
            edit(document, &source, None)?;
            moved
        }
        "test" if find(document, &target)? == *field("value")?.value => return Ok(()),
        "test" => return Err("a `test` found another value".into()),
        _ => return Err("`op` must be add, remove, replace, move, copy or test".into()),
    };
    edit(document, &target, Some(added))
}

fn find(document: &Option<Value>, path: &[Value]) -> Result<Value, String> {
    let mut value = document.as_ref();
    for key in path {
        value = value.and_then(|parent| match parent {
            Value::Array(items) => items.get(position(key, items.len())?),
            _ => parent.get(key),
        });
    }
    Ok(value.ok_or(NO_SUCH_PATH)?.clone())
}

fn position(key: &Value, length: usize) -> Option<usize> {
    match key.as_str() {
        Some("-") => Some(length),
        Some(digits) if digits.len() > 1 && digits.starts_with('0') => None,
        Some(digits) => digits.parse().ok(),
        None => key.as_i64()?.try_into().ok(),
    }
}

/// Adds a value at the path, or removes the one that is there.
fn edit(document: &mut Option<Value>, path: &[Value], added: Option<Value>) -> Result<(), String> {
    match path.split_last() {
        None => *document = added,
        Some((key, parents)) => {
            let root = document.as_mut().ok_or(NO_SUCH_PATH)?;
            edit_within(root, parents, key, added).ok_or(NO_SUCH_PATH)?;
        }
    }
    Ok(())
}

fn edit_within(
    value: &mut Value,
    parents: &[Value],
    key: &Value,
    added: Option<Value>,
) -> Option<()> {
    let Some((parent, parents)) = parents.split_first() else {
        return edit_member(value, key, added);
    };
    match value {
        Value::Array(items) => {
            let at = position(parent, items.len())?;
            edit_within(Rc::make_mut(items).get_mut(at)?, parents, key, added)
        }
        Value::Object(entries) => {
            edit_within(Rc::make_mut(entries).get_mut(parent)?, parents, key, added)
        }
        Value::Set(members) => {
            let mut member = Rc::make_mut(members).take(parent)?;
            edit_within(&mut member, parents, key, added)?;
            Rc::make_mut(members).insert(member);
            Some(())
        }
        _ => None,
    }
}

fn edit_member(value: &mut Value, key: &Value, added: Option<Value>) -> Option<()> {
    match (value, added) {
        (Value::Array(items), added) => match (position(key, items.len())?, added) {
            (at, Some(added)) if at <= items.len() => Rc::make_mut(items).insert(at, added),
            (at, None) if at < items.len() => _ = Rc::make_mut(items).remove(at),
            _ => return None,
        },
        (Value::Object(entries), Some(added)) => {
            _ = Rc::make_mut(entries).insert(key.clone(), added)
        }
        (Value::Object(entries), None) => _ = Rc::make_mut(entries).remove(key)?,
        (Value::Set(members), Some(added)) if added == *key => {
            _ = Rc::make_mut(members).insert(added)
        }
        (Value::Set(members), None) => _ = Rc::make_mut(members).take(key)?,
        _ => return None,
    }
    Some(())
}
