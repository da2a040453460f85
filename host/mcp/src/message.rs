//! Carries a call's arguments past the protocol library untouched. It would keep the last of two
//! equal keys, and the gate must see what the agent wrote.

use std::borrow::Cow;

use lockgate_gate::json::UniqueMap;
use rmcp::model::JsonObject;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

const TEXT: &str = "text";

/// The same message, with a tool call's arguments as one string. A [`crate::Door`] takes no other.
pub fn protect_arguments(message: &str) -> Result<Cow<'_, str>, serde_json::Error> {
    let UniqueMap::<&RawValue>(mut members) = serde_json::from_str(message)?;
    let method = members.get("method").map(|method| serde_json::from_str::<String>(method.get()));
    let (Some("tools/call"), Some(params)) =
        (method.transpose()?.as_deref(), members.get("params"))
    else {
        return Ok(message.into());
    };
    let UniqueMap::<&RawValue>(mut params) = serde_json::from_str(params.get())?;
    let text = params.get("arguments").map_or("null", |arguments| arguments.get());
    let arguments = to_raw_value(&json!({TEXT: text}))?;
    params.insert("arguments".into(), &arguments);
    let params = to_raw_value(&params)?;
    members.insert("params".into(), &params);
    serde_json::to_string(&members).map(Into::into)
}

pub fn protected_arguments(arguments: Option<&JsonObject>) -> Option<Box<RawValue>> {
    RawValue::from_string(arguments?.get(TEXT)?.as_str()?.into()).ok()
}
