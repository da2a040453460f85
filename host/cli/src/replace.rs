//! Keeps a command from dropping settings that nobody mentioned.

use std::path::Path;

use anyhow::Result;
use lockgate_client::Client;
use lockgate_gate::{Limits, Name, ToolSet, TrustTier};
use lockgate_mcp::ToolOptions;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Failed, terminal};

/// What the server keeps for a connection by itself. No file has these.
const CONNECTION_STATE: [&str; 8] =
    ["id", "origin", "status", "generation", "snapshot", "snapshot_digest", "drifted", "change"];

/// `None` if there is no such thing yet.
pub async fn current<T: DeserializeOwned>(
    client: &Client,
    route: &str,
    name: &Name,
) -> Result<Option<T>> {
    match client.get(&[route, name.as_str()], &[]).await {
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub async fn check_profile(client: &Client, name: &Name, file: &Path, new: &Value) -> Result<()> {
    let Some(mut stored) = find_profile(client, name).await? else { return Ok(()) };
    stored["tools"] = stored["tools_digest"].take();
    let no_tools = ToolSet::parse("[]", &Limits::default())?.digest();
    let defaults =
        json!({"tools": no_tools, "trust_tier": TrustTier::default(), "hand_over": true});
    refuse_omissions(file, name, &stored, new, &defaults)
}

pub async fn check_connection(
    client: &Client,
    name: &Name,
    file: &Path,
    new: &Value,
) -> Result<()> {
    let Some(mut stored) = current::<Value>(client, "connections", name).await? else {
        return Ok(());
    };
    for field in CONNECTION_STATE {
        stored[field] = Value::Null;
    }
    let auth_settings = stored["auth_settings"].take();
    // Another type of `auth` is given on purpose, and has other keys.
    if new["auth"]["type"] == stored["auth"] {
        let keys = auth_settings.as_array().into_iter().flatten().filter_map(Value::as_str);
        stored["auth"] = keys.map(|key| (key, true)).collect();
    }
    let defaults =
        json!({"kind": "mcp", "auth": "none", "prefix": ToolOptions::default_prefix(name)});
    refuse_omissions(file, name, &stored, new, &defaults)
}

/// Says what each list of a tenant's settings has lost by being given anew.
pub fn report_dropped_items(before: &Value, after: &Value) {
    for (field, old) in before.as_object().into_iter().flatten() {
        let Some((old, new)) = old.as_array().zip(after[field].as_array()) else { continue };
        for item in old.iter().filter(|item| !new.contains(item)) {
            terminal::report("note", format_args!("{item} is taken out of `{field}`"));
        }
    }
}

async fn find_profile(client: &Client, name: &Name) -> Result<Option<Value>> {
    let mut pages = client.pages(&["profiles"], &[]);
    while let Some(page) = pages.next_page::<Value>().await? {
        let mut items = page["items"].as_array().into_iter().flatten();
        if let Some(found) = items.find(|item| item["name"] == name.as_str()) {
            return Ok(Some(found.clone()));
        }
    }
    Ok(None)
}

/// A setting that is not in `defaults` is empty or false by default.
fn refuse_omissions(
    file: &Path,
    name: &Name,
    stored: &Value,
    new: &Value,
    defaults: &Value,
) -> Result<()> {
    let is_default = |field: &str, value: &Value| match defaults.get(field) {
        Some(default) => value == default,
        None => is_empty(value),
    };
    let mut omitted = Vec::new();
    for (field, value) in stored.as_object().into_iter().flatten() {
        match new.get(field) {
            None if field != "name" && !is_default(field, value) => {
                omitted.push(format!("`{field}`"))
            }
            Some(given) => omissions_within(field, value, given, &mut omitted),
            _ => {}
        }
    }
    if omitted.is_empty() {
        return Ok(());
    }
    Err(Failed(format!(
        "{} leaves out {}, which `{name}` has now, so nothing was changed; add each to the file, or drop them with --replace",
        file.display(),
        omitted.join(", ")
    ))
    .into())
}

/// Each cap, attribute and price, and each key of a declaration, is a setting of its own. An empty
/// object is given on purpose.
fn omissions_within(path: &str, stored: &Value, given: &Value, omitted: &mut Vec<String>) {
    let Some(given) = given.as_object().filter(|given| !given.is_empty()) else { return };
    let is_nested = path.contains('.');
    for (key, value) in stored.as_object().into_iter().flatten() {
        match given.get(key) {
            Some(given) => omissions_within(&format!("{path}.{key}"), value, given, omitted),
            // An empty `requires` says that no permission is needed, which is not the default.
            None if is_nested && is_empty(value) && (key != "requires" || value.is_null()) => {}
            None => omitted.push(format!("`{path}.{key}`")),
        }
    }
}

fn is_empty(value: &Value) -> bool {
    [Value::Null, json!(false), json!([]), json!({})].contains(value)
}
