//! The OpenAPI document: what the routes declare, and what holds for all of them.

use std::collections::BTreeSet;

use serde_json::Value;
use utoipa::{
    PartialSchema,
    openapi::{
        Content, Ref, ResponseBuilder,
        path::{ParameterBuilder, ParameterIn},
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

/// The OpenAPI document, as JSON.
pub fn openapi() -> String {
    let mut document = crate::routes::api().into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);

    let tenant = ParameterBuilder::new()
        .name("Lockgate-Tenant")
        .parameter_in(ParameterIn::Header)
        .description(Some("The tenant for the admin token to act in."))
        .schema(Some(String::schema()))
        .build();
    let problem = ResponseBuilder::new()
        .description("A problem. After a 429 or a 503, the same request may be sent again.")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    let mut answers = Vec::new();
    for path in document.paths.paths.values_mut() {
        let operations = [&mut path.get, &mut path.post, &mut path.put, &mut path.delete];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), problem.clone().into());
            if operation.security.is_none() {
                operation.parameters.get_or_insert_default().push(tenant.clone().into());
            }
            answers.extend(serde_json::to_value(&operation.responses));
        }
    }
    let mut document = serde_json::to_value(document).unwrap_or_default();
    let_answers_grow(&mut document, answers.into());
    format!("{document:#}")
}

/// A type that refuses unknown fields in a request can be in an answer too, where it may gain some.
fn let_answers_grow(document: &mut Value, mut answers: Value) {
    let (mut waiting, mut seen) = (Vec::new(), BTreeSet::new());
    open_up(&mut answers, &mut waiting);
    while let Some(pointer) = waiting.pop() {
        if let Some(schema) = document.pointer_mut(&pointer).filter(|_| seen.insert(pointer)) {
            open_up(schema, &mut waiting);
        }
    }
}

fn open_up(schema: &mut Value, referents: &mut Vec<String>) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| open_up(item, referents)),
        Value::Object(members) => {
            members.retain(|key, value| key != "additionalProperties" || *value != false);
            let referent = members.get("$ref").and_then(|to| to.as_str()?.strip_prefix('#'));
            referents.extend(referent.map(String::from));
            members.values_mut().for_each(|value| open_up(value, referents));
        }
        _ => {}
    }
}
