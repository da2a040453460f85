//! A tool call, as the gate sees it.

use serde_json::{Map, Value, value::RawValue};

use crate::{
    CallId, Limits, Site,
    json::{self, JsonError},
};

#[derive(Debug)]
pub struct Call {
    pub id: CallId,
    /// Whatever the agent wrote: it need not name a tool.
    pub tool: String,
    pub arguments: Arguments,
    pub site: Option<Site>,
}

/// One value, and the one text of it that policies, approvers and evidence all get.
#[derive(Debug)]
pub struct Arguments {
    value: Value,
    text: Box<RawValue>,
}

impl Call {
    /// The site's one spelling, for digests.
    pub fn site_text(&self) -> Option<String> {
        serde_json::to_string(self.site.as_ref()?).ok()
    }
}

impl Arguments {
    /// Absent and `null` arguments both mean `{}`.
    pub fn parse(text: Option<&str>, limits: &Limits) -> Result<Self, JsonError> {
        let within_size = |text: &str| {
            if text.len() > limits.argument_bytes {
                return Err(JsonError::TooLarge { limit: limits.argument_bytes });
            }
            Ok(())
        };
        let text = text.unwrap_or("null");
        within_size(text)?;
        let value = match json::parse(text, limits.argument_depth)? {
            Value::Null => Value::Object(Map::new()),
            value => value,
        };
        let text = json::canonical_raw(&value);
        // Respelling can lengthen numbers.
        within_size(text.get())?;
        Ok(Self { value, text })
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn text(&self) -> &str {
        self.text.get()
    }

    /// The text, to be put in other JSON as it is.
    pub fn raw(&self) -> &RawValue {
        &self.text
    }
}
