//! The OpenAPI document only grows: a request that was valid still is, and an answer keeps its fields.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::releases;

const BOUNDS: [&str; 7] =
    ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Request,
    Answer,
}

struct Comparison<'a> {
    documents: [&'a Value; 2],
    /// Schemas can refer to themselves.
    entered: BTreeSet<(&'a str, Side)>,
    breaks: Vec<String>,
}

fn breaks(then: &Value, now: &Value) -> Vec<String> {
    let mut comparison = Comparison::of([then, now]);
    for (path, methods) in members(&then["paths"]) {
        for (method, operation) in members(methods) {
            comparison.operation(
                &format!("{method} {path}"),
                operation,
                &now["paths"][path][method],
            );
        }
    }
    comparison.breaks
}

impl<'a> Comparison<'a> {
    fn of(documents: [&'a Value; 2]) -> Self {
        Self { documents, entered: BTreeSet::new(), breaks: Vec::new() }
    }

    fn require(&mut self, holds: bool, place: &str, what: &str) -> bool {
        self.breaks.extend((!holds).then(|| format!("{place}: {what}")));
        holds
    }

    fn operation(&mut self, place: &str, then: &'a Value, now: &'a Value) {
        if !self.require(then["operationId"] == now["operationId"], place, "gone or renamed") {
            return;
        }
        let [took, takes] = [(then, 0), (now, 1)].map(|(operation, which)| {
            operation.get("security").unwrap_or(&self.documents[which]["security"])
        });
        let is_open = |security| items(security).next().is_none();
        self.require(
            is_open(takes) || !is_open(took) && is_within(took, takes),
            place,
            "other credentials",
        );
        let twin = |of: &'a Value, parameter: &Value| {
            let is_twin =
                |other: &&Value| ["name", "in"].iter().all(|key| other[key] == parameter[key]);
            items(&of["parameters"]).find(is_twin).unwrap_or(&Value::Null)
        };
        for parameter in items(&then["parameters"]) {
            let place = format!("{place} {}", parameter["name"]);
            self.schema(
                &place,
                Side::Request,
                &parameter["schema"],
                &twin(now, parameter)["schema"],
            );
        }
        let inputs = items(&now["parameters"]).map(|parameter| (twin(then, parameter), parameter));
        for (then, now) in inputs.chain([(&then["requestBody"], &now["requestBody"])]) {
            self.require(
                now["required"] != true || then["required"] == true,
                place,
                "more is required",
            );
        }
        self.content(place, Side::Request, &then["requestBody"], &now["requestBody"]);
        for (status, answer) in members(&then["responses"]) {
            let (place, now) = (format!("{place} {status}"), &now["responses"][status]);
            self.require(!now.is_null(), &place, "gone");
            self.content(&place, Side::Answer, answer, now);
        }
    }

    fn content(&mut self, place: &str, side: Side, then: &'a Value, now: &'a Value) {
        for (media_type, content) in members(&then["content"]) {
            self.schema(place, side, &content["schema"], &now["content"][media_type]["schema"]);
        }
    }

    fn schema(&mut self, place: &str, side: Side, then: &'a Value, now: &'a Value) {
        if then.is_null() || !self.require(!now.is_null(), place, "gone") {
            return;
        }
        // Generated clients name their types after these.
        self.require(then["$ref"] == now["$ref"], place, "another schema");
        if let Some(pointer) = then["$ref"].as_str() {
            if self.entered.insert((pointer, side)) {
                let [then, now] = self
                    .documents
                    .map(|whole| whole.pointer(&pointer[1..]).unwrap_or(&Value::Null));
                self.schema(pointer, side, then, now);
            }
            return;
        }
        // All that the writer may send, the reader must take.
        let (writer, reader) = if side == Side::Request { (then, now) } else { (now, then) };
        self.require(admits(&reader["type"], &writer["type"]), place, "another type");
        self.require(
            is_within(&reader["required"], &writer["required"]),
            place,
            "other fields are required",
        );
        self.require(admits(&now["enum"], &then["enum"]), place, "a value is gone");
        let is_closed = now["additionalProperties"] == false;
        let (may_be_closed, why) = match side {
            Side::Request => {
                (then["additionalProperties"] == false, "other fields are now refused")
            }
            Side::Answer => (false, "an answer must be able to gain fields"),
        };
        self.require(may_be_closed || !is_closed, place, why);
        for bound in BOUNDS {
            self.require(reader[bound].is_null() || reader[bound] == writer[bound], place, bound);
        }

        for (name, field) in members(&then["properties"]) {
            self.schema(&format!("{place}.{name}"), side, field, &now["properties"][name]);
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| then[key].is_object())
        {
            self.schema(place, side, &then[key], &now[key]);
        }
        for key in ["allOf", "anyOf", "oneOf"] {
            for (index, part) in items(&then[key]).enumerate() {
                self.schema(&format!("{place}.{key}[{index}]"), side, part, &now[key][index]);
            }
        }
    }
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// One thing stands for a list of one.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    all.iter().filter(|_| !value.is_null())
}

fn is_within(some: &Value, all: &Value) -> bool {
    items(some).all(|one| items(all).any(|other| other == one))
}

/// For a keyword that allows anything where it is absent.
fn admits(wider: &Value, narrower: &Value) -> bool {
    wider.is_null() || !narrower.is_null() && is_within(narrower, wider)
}

fn current() -> Value {
    serde_json::from_str(&lockgate_server::openapi().unwrap()).unwrap()
}

#[test]
fn the_api_has_only_grown_since_each_release() {
    for release in releases() {
        let then = serde_json::from_slice(&fs::read(release.join("openapi.json")).unwrap());
        assert_eq!(breaks(&then.unwrap(), &current()), [""; 0]);
    }
}

#[test]
fn each_kind_of_break_is_told_from_growth() {
    let then = current();
    let (call, decision) = ("/components/schemas/CallRequest", "/components/schemas/Decision");
    let fields = |schema| format!("{schema}/properties");
    for (pointer, key, value, expected) in [
        (fields(call), "note", json!({"type": "string"}), None),
        (fields(decision), "note", json!({"type": "string"}), None),
        (fields(call), "tool", json!({"type": ["string", "null"]}), None),
        (fields(call), "tool", json!({"type": "string", "maxLength": 9}), Some("tool: maxLength")),
        (fields(decision), "seq", json!({"type": ["integer", "null"]}), Some("seq: another type")),
        (fields(call), "tool", json!({"type": "string", "enum": ["a"]}), Some("tool: a value")),
        (fields(decision), "seq", json!({}), Some("seq: another type")),
        ("/paths/~1healthz/get".into(), "security", json!([{"key": []}]), Some("credentials")),
        (fields(decision), "seq", Value::Null, Some("seq: gone")),
        (call.into(), "required", json!(["tool", "turn"]), Some("other fields are required")),
        (decision.into(), "required", json!(["verdict"]), Some("other fields are required")),
        (decision.into(), "additionalProperties", json!(false), Some("able to gain fields")),
        ("/components/schemas/Verdict".into(), "enum", json!(["allow"]), Some("a value is gone")),
        ("/paths".into(), "/healthz", Value::Null, Some("get /healthz: gone")),
        ("/paths/~1v1~1runs/get".into(), "parameters", json!([]), Some("\"search\": gone")),
    ] {
        let mut now = then.clone();
        now.pointer_mut(&pointer).unwrap()[key] = value;
        let found = breaks(&then, &now);
        match expected {
            Some(expected) => {
                assert!(found.iter().any(|one| one.contains(expected)), "{expected}: {found:?}")
            }
            None => assert_eq!(found, [""; 0]),
        }
    }
    let mut open = then.clone();
    open.pointer_mut(call).unwrap()["additionalProperties"] = json!(true);
    assert!(breaks(&open, &then)[0].ends_with("other fields are now refused"));
}
