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
pub fn openapi() -> serde_json::Result<String> {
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
            answers.push(serde_json::to_value(&operation.responses)?);
        }
    }
    let mut document = serde_json::to_value(document)?;
    allow_new_fields_in_answers(&mut document, answers.into());
    serde_json::to_string_pretty(&document)
}

/// Drops `additionalProperties: false` from every schema that an answer uses. A type that refuses
/// unknown fields in a request may also appear in an answer, which later versions may extend.
fn allow_new_fields_in_answers(document: &mut Value, mut answers: Value) {
    let (mut waiting, mut seen) = (Vec::new(), BTreeSet::new());
    allow_unknown_fields(&mut answers, &mut waiting);
    while let Some(pointer) = waiting.pop() {
        if let Some(schema) = document.pointer_mut(&pointer).filter(|_| seen.insert(pointer)) {
            allow_unknown_fields(schema, &mut waiting);
        }
    }
}

fn allow_unknown_fields(schema: &mut Value, referents: &mut Vec<String>) {
    match schema {
        Value::Array(items) => {
            items.iter_mut().for_each(|item| allow_unknown_fields(item, referents))
        }
        Value::Object(members) => {
            members.retain(|key, value| key != "additionalProperties" || *value != false);
            let referent = members.get("$ref").and_then(|to| to.as_str()?.strip_prefix('#'));
            referents.extend(referent.map(String::from));
            members.values_mut().for_each(|value| allow_unknown_fields(value, referents));
        }
        _ => {}
    }
}
