//! The author's Cedar schema, and the types that entities have where there is none.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{
    ast::{EntityType, Literal, PartialValue, Value, ValueKind},
    entities::Entities,
    extensions::Extensions,
    validator::{
        ValidatorEntityType, ValidatorSchema, ValidatorSchemaFragment,
        json_schema::Fragment,
        types::{Attributes, OpenTag, Type},
    },
};
use miette::Diagnostic;
use smol_str::SmolStr;

use crate::{source::Source, values};

/// All the files together. With none, it declares nothing.
pub fn read(sources: &[Source<'_>]) -> Result<Option<ValidatorSchema>, String> {
    let Some(first) = sources.first() else { return Ok(None) };
    let extensions = Extensions::all_available();
    let mut fragments = Vec::new();
    for source in sources {
        let fragment = if source.text.trim_start().starts_with('{') {
            Fragment::from_json_str(source.text).map_err(|error| source.diagnosis(&error))?
        } else {
            let parsed = Fragment::from_cedarschema_str(source.text, extensions);
            parsed.map_err(|error| source.diagnosis(&error))?.0
        };
        let fragment = ValidatorSchemaFragment::from_schema_fragment(fragment);
        fragments.push(fragment.map_err(|error| source.diagnosis(&error))?);
    }
    let schema =
        ValidatorSchema::from_schema_fragments(fragments, extensions).map_err(|error| {
            sources
                .iter()
                .find(|source| is_about(&error, source))
                .unwrap_or(first)
                .diagnosis(&error)
        })?;
    schema.check_complete().map_err(|error| first.error(1, error))?;
    Ok(Some(schema))
}

fn is_about(error: &dyn Diagnostic, source: &Source<'_>) -> bool {
    let whole = error
        .source_code()
        .and_then(|code| code.read_span(&(0, source.text.len()).into(), 0, 0).ok());
    whole.is_some_and(|whole| whole.data() == source.text.as_bytes())
}

/// The type of each entity that is not an action, as far as the entities themselves show it.
pub fn infer(entities: &Entities) -> Vec<ValidatorEntityType> {
    #[derive(Default)]
    struct Seen {
        record: Option<Type>,
        tags: Option<Type>,
        members: BTreeSet<EntityType>,
    }
    let known = |value: &PartialValue| match value {
        PartialValue::Value(value) => type_of(value),
        PartialValue::Residual(_) => Type::Never,
    };
    let mut types: BTreeMap<&EntityType, Seen> = BTreeMap::new();
    for entity in entities.iter().filter(|entity| !entity.uid().is_action()) {
        let kind = entity.uid().entity_type();
        let seen = types.entry(kind).or_default();
        let fields = entity.attrs().map(|(name, value)| (name.clone(), known(value), true));
        seen.record =
            seen.record.take().into_iter().chain([values::record_type(fields)]).reduce(merge);
        seen.tags = seen
            .tags
            .take()
            .into_iter()
            .chain(entity.tags().map(|(_, tag)| known(tag)))
            .reduce(merge);
        for group in entity.ancestors() {
            types.entry(group.entity_type()).or_default().members.insert(kind.clone());
        }
    }
    let typed = |(name, seen): (&EntityType, Seen)| {
        let attributes = match seen.record {
            Some(Type::Record { attrs, .. }) => attrs,
            _ => values::attributes([]),
        };
        standard(name, seen.members, attributes, seen.tags)
    };
    types.into_iter().map(typed).collect()
}

pub fn standard(
    name: &EntityType,
    members: BTreeSet<EntityType>,
    attributes: Attributes,
    tags: Option<Type>,
) -> ValidatorEntityType {
    ValidatorEntityType::new_standard(
        name.clone(),
        members,
        attributes,
        OpenTag::ClosedAttributes,
        tags,
        None,
    )
}

fn type_of(value: &Value) -> Type {
    match value.value_kind() {
        ValueKind::Lit(Literal::Bool(_)) => Type::primitive_boolean(),
        ValueKind::Lit(Literal::Long(_)) => Type::Long,
        ValueKind::Lit(Literal::String(_)) => Type::String,
        ValueKind::Lit(Literal::EntityUID(uid)) => values::entity_type(uid.entity_type()),
        ValueKind::ExtensionValue(value) => Type::ExtensionType { name: value.typename() },
        ValueKind::Set(items) => {
            Type::set(items.iter().map(type_of).reduce(merge).unwrap_or(Type::Never).into())
        }
        ValueKind::Record(fields) => values::record_type(
            fields.iter().map(|(name, value)| (name.clone(), type_of(value), true)),
        ),
    }
}

/// Where they disagree it is `Never`, which passes every check and leaves the rest to the call.
fn merge(left: Type, right: Type) -> Type {
    match (&left, &right) {
        _ if left == right => left,
        (Type::Set { element_type: Some(a) }, Type::Set { element_type: Some(b) }) => {
            match (&**a, &**b) {
                (Type::Never, _) => right,
                (_, Type::Never) => left,
                (a, b) => Type::set(merge(a.clone(), b.clone()).into()),
            }
        }
        (Type::Record { attrs: a, .. }, Type::Record { attrs: b, .. }) => {
            let names: BTreeSet<&SmolStr> = a.keys().chain(b.keys()).collect();
            values::record_type(names.into_iter().map(|name| {
                let both = [a.get_attr(name), b.get_attr(name)];
                let kind = both.iter().flatten().map(|own| (*own.attr_type).clone()).reduce(merge);
                let is_required = both.iter().all(|own| own.is_some_and(|own| own.is_required));
                (name.clone(), kind.unwrap_or(Type::Never), is_required)
            }))
        }
        _ => Type::Never,
    }
}
