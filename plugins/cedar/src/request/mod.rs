//! A call as a Cedar request.

mod answers;
pub mod arguments;
pub mod parts;

use std::{collections::BTreeMap, sync::Arc};

use cedar_policy_core::{
    ast::{self, EntityUID, EntityUIDEntry, Request, Value, Var},
    validator::{ValidatorEntityTypeKind, types::Type},
};
use lockgate_policy::{Call, Context, Decimal, Result};
use smol_str::SmolStr;

use self::arguments::{Converter, Position};
use crate::{
    access::{Access, Wanted},
    mapping::{EntityMapping, Field, Origin},
    project::{Plan, Project},
    questions,
    source::listed,
    values,
};

/// What the policies are asked about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Call,
    /// What an allowed call returned.
    Result,
}

/// What the context cannot give, by its keys, and why.
#[derive(Default)]
pub struct Gaps {
    /// `has` finds these, and reading one fails.
    unreadable: Vec<(Vec<SmolStr>, String)>,
    /// `has` does not find these.
    absent: Vec<(Vec<SmolStr>, String)>,
}

impl Gaps {
    /// Returns what stands in its place.
    fn unreadable(&mut self, keys: &[SmolStr], why: String) -> Value {
        self.unreadable.push((keys.into(), why));
        Value::empty_record(None)
    }

    pub fn unreadable_in(&self, accesses: &[Access]) -> Option<&str> {
        let mut gaps = self.unreadable.iter();
        gaps.find(|(keys, _)| accesses.iter().any(|own| own.depends_on(keys)))
            .map(|(_, why)| why.as_str())
    }

    pub fn absent_in(&self, accesses: &[Access]) -> Option<&str> {
        let mut gaps = self.absent.iter();
        gaps.find(|(keys, _)| accesses.iter().any(|own| own.enters(keys)))
            .map(|(_, why)| why.as_str())
    }
}

struct Builder<'a, 'c> {
    project: &'a Project,
    subject: Subject,
    call: &'a Call,
    context: &'a mut Context<'c>,
    gaps: Gaps,
}

/// It also books a call with each counter that counts it.
pub fn build(
    project: &Project,
    plan: &Plan,
    subject: Subject,
    call: &Call,
    context: &mut Context<'_>,
) -> Result<(Request, Gaps)> {
    if let Some((_, conflict)) = &plan.conflict {
        return Err(format!("request.yaml does not fit `{}`: {conflict}", call.tool()).into());
    }
    let mut builder = Builder { project, subject, call, context, gaps: Gaps::default() };
    let principal = match &plan.principal {
        Some(mapped) => builder.entity(Var::Principal, mapped)?,
        None => project.agent.clone(),
    };
    let resource = match &plan.resource {
        Some(mapped) => builder.entity(Var::Resource, mapped)?,
        None => values::uid(&project.tool_type, call.tool()),
    };
    let action =
        plan.action.clone().unwrap_or_else(|| values::uid(&project.action_type, call.tool()));
    let mut record = BTreeMap::new();
    let wanted = if subject == Subject::Call { &plan.wanted } else { &plan.wanted_of_result };
    for part in parts::names(&project.mapping) {
        let value = match (part, wanted.get(part)) {
            ("counters", wanted) => Some(builder.counters(wanted)?),
            ("result", wanted) => {
                wanted.filter(|_| subject == Subject::Result).map(|wanted| builder.result(wanted))
            }
            (_, Some(wanted)) if questions::PARTS.contains(&part) => {
                Some(builder.answers(part, wanted)?)
            }
            (_, Some(wanted)) => builder.part(part, wanted)?,
            (_, None) => None,
        };
        record.extend(value.map(|value| (SmolStr::new_static(part), value)));
    }
    for (name, field) in &plan.context {
        record.extend(builder.field(name, field)?.map(|value| (name.into(), value)));
    }
    Ok((request([principal, action, resource], record), builder.gaps))
}

pub fn request(entities: [EntityUID; 3], context: BTreeMap<SmolStr, Value>) -> Request {
    let [principal, action, resource] = entities.map(|uid| EntityUIDEntry::known(uid, None));
    Request::new_unchecked(
        principal,
        action,
        resource,
        Some(ast::Context::Value(Arc::new(context))),
    )
}

enum Found<'a> {
    Text(String),
    Json(&'a str),
}

impl<'a> Builder<'a, '_> {
    fn find(&self, origin: &Origin) -> Option<Found<'a>> {
        match origin {
            Origin::Attribute(name) => self.context.attribute(name).map(Found::Text),
            Origin::Argument(path) => {
                arguments::find(self.call.arguments_json(), path).map(Found::Json)
            }
            Origin::Fixed(text) => Some(Found::Text(text.clone())),
        }
    }

    fn entity(&self, var: Var, mapped: &EntityMapping) -> Result<EntityUID, String> {
        let origin = &mapped.origin;
        let found = self
            .find(origin)
            .ok_or_else(|| format!("the Cedar {var} comes from {origin}, which is missing"))?;
        let uid = if mapped.names_type {
            let named = match found {
                Found::Text(text) => arguments::split_uid(&text),
                Found::Json(json) => arguments::type_and_id(json),
            };
            let names: Vec<_> = mapped.types.iter().map(ToString::to_string).collect();
            let uid = named.and_then(|(kind, id)| {
                Some(values::uid(&mapped.types[names.iter().position(|own| *own == kind)?], &id))
            });
            uid.ok_or_else(|| format!("expected {origin} to name the Cedar {var} as `Type::\"id\"`, with one of the types {}", listed(&names)))?
        } else {
            let id = match found {
                Found::Text(text) => Some(text),
                Found::Json(json) => arguments::id(json),
            };
            let uid = mapped.types.first().zip(id).map(|(kind, id)| values::uid(kind, &id));
            uid.ok_or_else(|| {
                format!("expected {origin} to be the id of the Cedar {var}: text or a whole number")
            })?
        };
        match self.project.store.types.get(uid.entity_type()).map(|kind| &kind.kind) {
            Some(ValidatorEntityTypeKind::Enum(ids)) if !ids.contains(uid.eid()) => {
                Err(format!("{origin} names `{uid}`, which the schema's `enum` does not list"))
            }
            _ => Ok(uid),
        }
    }

    fn field(&mut self, name: &str, field: &Field) -> Result<Option<Value>, String> {
        let origin = &field.origin;
        let (value, kind) = match (self.find(origin), &field.kind, origin) {
            (None, ..) if field.is_optional => return Ok(None),
            (None, ..) => {
                return Err(format!("`context.{name}` comes from {origin}, which is missing"));
            }
            (Some(Found::Text(text)), None, _) => return Ok(Some(text.into())),
            (Some(Found::Text(text)), Some(kind), _) => (arguments::from_text(&text, kind), kind),
            (Some(Found::Json(json)), Some(kind), _) => (arguments::typed(json, kind), kind),
            (Some(Found::Json(json)), None, origin) => {
                let argument =
                    if let Origin::Argument(path) = origin { path.clone() } else { Vec::new() };
                let at = &mut Position { argument, keys: vec![name.into()] };
                return Ok(Converter::new(self.context).convert(
                    json,
                    Wanted::whole(),
                    at,
                    &mut self.gaps,
                ));
            }
        };
        value.map(Some).ok_or_else(|| mismatch(name, origin, kind))
    }

    fn part(&mut self, name: &'static str, wanted: &Wanted) -> Result<Option<Value>> {
        let context = &*self.context;
        Ok(Some(match name {
            "arguments" => {
                let at = &mut Position { argument: Vec::new(), keys: vec![name.into()] };
                return Ok(Converter::new(context).convert(
                    self.call.arguments_json(),
                    wanted,
                    at,
                    &mut self.gaps,
                ));
            }
            "attributes" => {
                let all = if wanted.whole { context.attribute_names() } else { Vec::new() };
                let mut found = BTreeMap::new();
                for key in wanted.keys.keys().cloned().chain(all.into_iter().map(SmolStr::from)) {
                    match context.attribute(&key) {
                        Some(text) => drop(found.insert(key, Value::from(text))),
                        None => {
                            let why = format!("the run has no attribute `{key}`");
                            self.gaps.absent.push((vec![name.into(), key], why));
                        }
                    }
                }
                Value::record(found, None)
            }
            "permissions" if !context.has_agent() => {
                let why = "it reads `context.permissions`, but the run has no agent, so nothing keeps \
                           track of them; give the run an agent, or test `context has permissions` first";
                self.gaps.absent.push((vec![name.into()], why.into()));
                return Ok(None);
            }
            "permissions" => parts::permissions(&context.permissions()?),
            "facts" => parts::facts(&context.facts()?),
            "time" => parts::time(parts::local_time(self.project.mapping.zone.as_ref(), context)?),
            "now_ms" => i64::try_from(context.now_ms())?.into(),
            "trust_tier" => context.trust_tier().into(),
            "autonomous" => context.autonomous().into(),
            "confined" => context.confined().into(),
            _ => context.tool_is_read_only().into(),
        }))
    }

    /// Each total includes this call, which has been booked by the time that it has a result.
    fn counters(&mut self, wanted: Option<&Wanted>) -> Result<Value> {
        let (json, mut totals) = (self.call.arguments_json(), Vec::new());
        for definition in &self.project.mapping.counters {
            let name = definition.name.as_str();
            let (counts, is_read) = (
                self.subject == Subject::Call && definition.counts(self.call.tool()),
                wanted.is_some_and(|wanted| wanted.get(name).is_some()),
            );
            if !counts && !is_read {
                continue;
            }
            let keys = vec!["counters".into(), name.into()];
            let counter = match definition.counter(json, self.context) {
                Err(why)
                    if !counts
                        && definition.by.iter().any(|by| arguments::find(json, by).is_none()) =>
                {
                    self.gaps.absent.push((keys, why.to_string()));
                    continue;
                }
                counter => counter?,
            };
            let amount = if counts { definition.amount(json)? } else { Decimal::default() };
            if is_read {
                let total = &self.context.total_decimal(&counter)? + &amount;
                let why = || {
                    format!(
                        "the counter `{name}` has reached {total}, and {}",
                        values::DECIMAL_RANGE
                    )
                };
                totals.push((
                    name,
                    definition.value(&total).unwrap_or_else(|| self.gaps.unreadable(&keys, why())),
                ));
            }
            if counts {
                self.context.add_decimal(&counter, &amount)?;
            }
            if counts && definition.gives_back {
                self.context.give_back_on_failure(&counter);
            }
        }
        Ok(Value::record(totals, None))
    }
}

pub fn mismatch(name: &str, origin: &Origin, kind: &Type) -> String {
    let range = match kind.to_string().contains("decimal") {
        true => format!("; {}", values::DECIMAL_RANGE),
        false => String::new(),
    };
    format!("expected {origin} to be of the type `{kind}`, for `context.{name}`{range}")
}
