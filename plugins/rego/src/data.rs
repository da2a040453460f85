//! Places each `data.json` and `data.yaml` under its directory's path, as `opa -b` does.

use std::rc::Rc;

use rego_engine::{Value, json, yaml};

use crate::wording::expected;

/// The error has a line of the file.
pub fn add(data: &mut Value, path: &str, text: &str) -> Result<(), (u32, String)> {
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    let parsed = match name {
        "data.json" => json::parse(text),
        "data.yaml" | "data.yml" => yaml::parse(text),
        _ => return Err((1, "expected a .rego file, data.json or data.yaml".into())),
    };
    let value = parsed.map_err(|error| (u32::try_from(error.line).unwrap_or(1), error.message))?;
    if directory.is_empty() && value.as_object().is_none() {
        let advice = "to give it a name, move the file into a directory of that name";
        return Err((
            1,
            format!("{}; {advice}", expected("the top data file", "an object", &value)),
        ));
    }
    let keys = directory.rsplit('/').filter(|key| !key.is_empty());
    let placed = keys.fold(value, |value, key| Value::object([(key, value)]));
    merge(data, &placed).map_err(|keys| {
        (1, format!("`data{keys}` is also in another data file; keep it in one of them"))
    })
}

/// The error is the path at which both have something other than an object.
fn merge(data: &mut Value, more: &Value) -> Result<(), String> {
    let (Value::Object(entries), Value::Object(more)) = (data, more) else {
        return Err(String::new());
    };
    let entries = Rc::make_mut(entries);
    for (key, value) in more.iter() {
        let name = || key.as_str().map_or_else(|| key.to_string(), String::from);
        match entries.get_mut(key) {
            Some(present) => merge(present, value).map_err(|rest| format!(".{}{rest}", name()))?,
            None => drop(entries.insert(key.clone(), value.clone())),
        }
    }
    Ok(())
}
