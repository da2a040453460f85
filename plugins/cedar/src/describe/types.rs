//! The Cedar type of the context, generated from a tool's JSON Schema and the mapping.
//!
//! It has only what one policy reaches. So a schema may refer to itself, and a record whose keys
//! are free, as a run's attributes are, still has a type.

use std::collections::BTreeSet;

use cedar_policy_core::validator::types::Type;
use smol_str::SmolStr;

use super::Tool;
use crate::{
    access::Wanted,
    mapping::Origin,
    project::Project,
    questions::{Kind, PARTS, Question},
    request::parts,
    tool_schema::{ARRAY, BOOLEAN, INTEGER, NULL, NUMBER, OBJECT, STRING, Shape},
    values::{extension_type, record_type},
};

/// How far a value that is used whole is typed.
const WHOLE_DEPTH_MAX: usize = 4;

/// It passes every check, and so leaves a value of no single type to be checked in the call.
const UNKNOWN: Type = Type::Never;

pub fn context(project: &Project, tool: &Tool<'_>, wanted: &Wanted) -> Type {
    let mut fields = Vec::new();
    for part in parts::names(&project.mapping) {
        let Some(wanted) = wanted.get(part) else { continue };
        let kind = match part {
            "arguments" => record(&tool.arguments, wanted, 0),
            // What may be missing is optional only for a policy that tests for it. Others then fail.
            "attributes" => record_type(
                wanted.keys.iter().map(|(name, own)| (name.clone(), Type::String, !own.is_tested)),
            ),
            "counters" => record_type(project.mapping.counters.iter().filter_map(|counter| {
                counter.by.iter().try_for_each(|path| tool.arguments.at(path).map(drop))?;
                let is_tested = wanted.get(&counter.name).is_some_and(|own| own.is_tested);
                Some((counter.name.as_str().into(), counter.kind(), !is_tested))
            })),
            _ if PARTS.contains(&part) => {
                let fit = project.mapping.questions_under(part);
                let fit = fit.filter(|question| question.fits(|path| tool.arguments.has(path)));
                record_type(fit.filter_map(|question| {
                    let wanted = wanted.get(&question.name)?;
                    let kind = answer(question, wanted);
                    Some((question.name.as_str().into(), kind, !wanted.is_tested))
                }))
            }
            "result" => {
                let counts = project.mapping.selectors.iter();
                let counts = counts.map(|own| (own.name.as_str().into(), Type::Long, true));
                let fixed = [("failed", Type::primitive_boolean()), ("found", record_type(counts))];
                with_untyped(fixed, "value", wanted)
            }
            "now_ms" => Type::Long,
            "trust_tier" => Type::String,
            _ => match parts::fields(part) {
                Some(fields) => {
                    record_type(fields.into_iter().map(|(name, kind)| (name.into(), kind, true)))
                }
                None => Type::primitive_boolean(),
            },
        };
        fields.push((part.into(), kind, part != "permissions" || !wanted.is_tested));
    }
    for (name, field) in &tool.plan.context {
        let Some(wanted) = wanted.get(name) else { continue };
        let kind = match (&field.kind, &field.origin) {
            (Some(kind), _) => kind.clone(),
            (None, Origin::Argument(path)) => {
                tool.arguments.at(path).map_or(UNKNOWN, |shape| of(&shape, wanted, 0))
            }
            (None, _) => Type::String,
        };
        fields.push((name.into(), kind, !field.is_optional));
    }
    record_type(fields)
}

fn answer(question: &Question, wanted: &Wanted) -> Type {
    let texts = || Type::set(Type::String.into());
    match question.kind {
        Kind::Lookup { .. } => {
            let fixed =
                [("found", Type::primitive_boolean()), ("listed", texts()), ("unlisted", texts())];
            with_untyped(fixed, "row", wanted)
        }
        Kind::History(_) => Type::Long,
        Kind::Origins { .. } => texts(),
        Kind::Private => Type::primitive_boolean(),
    }
}

/// A record of the `fixed` fields, and of JSON that has no schema under `key`.
fn with_untyped(
    fixed: impl IntoIterator<Item = (&'static str, Type)>,
    key: &str,
    wanted: &Wanted,
) -> Type {
    let own = wanted.get(key).map(|own| (key.into(), untyped(own), !own.is_tested));
    record_type(fixed.into_iter().map(|(name, kind)| (name.into(), kind, true)).chain(own))
}

/// It has whatever the policy reads. As with attributes, a key that it then lacks is an error.
fn untyped(wanted: &Wanted) -> Type {
    if wanted.keys.is_empty() {
        return UNKNOWN;
    }
    record_type(wanted.keys.iter().map(|(key, own)| (key.clone(), untyped(own), !own.is_tested)))
}

fn of(shape: &Shape<'_>, wanted: &Wanted, depth: usize) -> Type {
    match shape.kinds() & !NULL {
        kinds if kinds & OBJECT != 0 && !wanted.keys.is_empty() => record(shape, wanted, depth),
        _ if depth > WHOLE_DEPTH_MAX => UNKNOWN,
        BOOLEAN => Type::primitive_boolean(),
        INTEGER => Type::Long,
        NUMBER => extension_type("decimal"),
        STRING => Type::String,
        ARRAY => Type::set(
            shape.item().map_or(UNKNOWN, |item| of(&item, Wanted::whole(), depth + 1)).into(),
        ),
        OBJECT if !shape.names().is_empty() => record(shape, wanted, depth),
        _ => UNKNOWN,
    }
}

fn record(shape: &Shape<'_>, wanted: &Wanted, depth: usize) -> Type {
    let mut names: BTreeSet<&str> = wanted.keys.keys().map(SmolStr::as_str).collect();
    names.extend(shape.names().into_iter().filter(|_| wanted.whole));
    record_type(names.into_iter().filter_map(|name| {
        let field = shape.key(name)?;
        let kind =
            of(&field, wanted.get(name)?, depth + usize::from(!wanted.keys.contains_key(name)));
        // A null is left out. An argument of no stated type is not taken to be one.
        let is_nullable = field.kinds() & NULL != 0 && field.kinds() != crate::tool_schema::ANY;
        Some((name.into(), kind, shape.requires(name) && !is_nullable))
    }))
}
