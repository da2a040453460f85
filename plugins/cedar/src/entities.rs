//! The entities of entities.json, with the actions of the schema.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{
    ast::{Entity, EntityType, EntityUID, PartialValue},
    entities::{Dereference, Entities, EntityJsonParser, NoEntitiesSchema, TCComputation},
    extensions::Extensions,
    validator::{CoreSchema, ValidatorEntityType, ValidatorSchema},
};
use lockgate_policy::description::Location;

use crate::{
    schema,
    source::{Sources, error_at, explain, refuse},
    values,
};

pub struct Store {
    pub entities: Entities,
    /// Where each is declared.
    pub locations: BTreeMap<EntityUID, Location>,
    /// Those that are not declared, but are another's parent or attribute.
    pub mentioned: BTreeMap<EntityUID, Location>,
    /// Those that have members.
    pub groups: BTreeSet<EntityUID>,
    /// As the schema has them, or else as the entities show them.
    pub types: BTreeMap<EntityType, ValidatorEntityType>,
    pub schema: Option<ValidatorSchema>,
}

impl Store {
    pub fn read(sources: &Sources<'_>) -> Result<Self, String> {
        let schema = schema::read(&sources.schemas)?;
        let (mut listed, mut locations, mut problems) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let core = schema.as_ref().map(CoreSchema::new);
        for source in &sources.entities {
            for (json, location) in source.json_items("entities")? {
                match parse(json, core.as_ref()) {
                    Ok(entity) => {
                        let uid = entity.uid().clone();
                        if listed.get(&uid).is_some_and(|other| !entity.deep_eq(other)) {
                            problems.push(error_at(&location, format!("`{uid}` is given twice")));
                        }
                        locations.insert(uid.clone(), location);
                        listed.insert(uid, entity);
                    }
                    Err(problem) => problems.push(error_at(&location, problem)),
                }
            }
        }
        refuse(problems)?;
        for action in schema.iter().flat_map(ValidatorSchema::action_ids) {
            let is_own = |source: &&crate::source::Source<'_>| {
                action.loc().is_some_and(|loc| *loc.src == *source.text)
            };
            let source = sources.schemas.iter().find(is_own).or(sources.schemas.first());
            let location = source.map(|source| {
                source.location(source.lines().at(action.loc().map_or(0, |loc| loc.start())))
            });
            locations.entry(action.name().clone()).or_insert(location.unwrap_or_default());
            listed
                .entry(action.name().clone())
                .or_insert_with(|| Entity::with_uid(action.name().clone()));
            for member in action.descendants() {
                let member = listed
                    .entry(member.clone())
                    .or_insert_with(|| Entity::with_uid(member.clone()));
                member.add_parent(action.name().clone());
            }
        }
        let (mut mentioned, mut groups) = (BTreeMap::new(), BTreeSet::new());
        for (uid, entity) in &listed {
            groups.extend(entity.parents().cloned());
            let held = entity.attrs().chain(entity.tags()).flat_map(|(_, value)| match value {
                PartialValue::Value(value) => value.all_literal_uids(),
                PartialValue::Residual(_) => Default::default(),
            });
            for other in
                held.chain(entity.parents().cloned()).filter(|other| !listed.contains_key(other))
            {
                mentioned
                    .entry(other)
                    .or_insert_with(|| locations.get(uid).cloned().unwrap_or_default());
            }
        }
        let (closure, extensions) = (TCComputation::ComputeNow, Extensions::all_available());
        let entities = Entities::from_entities(
            listed.into_values(),
            None::<&NoEntitiesSchema>,
            closure,
            extensions,
        );
        let entities = entities.map_err(|error| {
            let problem = explain(&error);
            let named = locations.iter().find(|(uid, _)| problem.contains(&uid.to_string()));
            named.map_or(problem.clone(), |(_, location)| error_at(location, &problem))
        })?;
        let types = match &schema {
            Some(schema) => schema.entity_types().cloned().collect(),
            None => schema::infer(&entities),
        };
        let types = types
            .into_iter()
            .map(|kind: ValidatorEntityType| (kind.name().clone(), kind))
            .collect();
        let mut store = Self { entities, locations, mentioned, groups, types, schema };
        let kinds: BTreeSet<_> =
            store.mentioned.keys().map(|uid| uid.entity_type().clone()).collect();
        kinds.iter().filter(|kind| !kind.is_action()).for_each(|kind| store.declare(kind));
        Ok(store)
    }

    /// Adds a type with no attributes, unless it is there.
    pub fn declare(&mut self, kind: &EntityType) {
        let plain = || schema::standard(kind, BTreeSet::new(), values::attributes([]), None);
        self.types.entry(kind.clone()).or_insert_with(plain);
    }

    pub fn get(&self, uid: &EntityUID) -> Option<&Entity> {
        match self.entities.entity(uid) {
            Dereference::Data(entity) => Some(entity),
            _ => None,
        }
    }

    pub fn is_in(&self, member: &EntityUID, group: &EntityUID) -> bool {
        self.get(member).is_some_and(|member| member.is_descendant_of(group))
    }

    pub fn has(&self, uid: &EntityUID) -> bool {
        self.locations.contains_key(uid) || self.mentioned.contains_key(uid)
    }

    pub fn all(&self) -> impl Iterator<Item = &EntityUID> {
        self.locations.keys().chain(self.mentioned.keys())
    }
}

/// An action's groups are added to the schema's, so it is not held against the schema.
fn parse(json: &str, schema: Option<&CoreSchema<'_>>) -> Result<Entity, String> {
    let with = |schema| {
        EntityJsonParser::new(
            schema,
            Extensions::all_available(),
            TCComputation::AssumeAlreadyComputed,
        )
        .single_from_json_str(json)
        .map_err(|error| explain(&error))
    };
    with(schema)
        .or_else(|problem| with(None).ok().filter(|entity| entity.uid().is_action()).ok_or(problem))
}
