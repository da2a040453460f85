//! Entities, groups and types that do not exist.

use std::collections::BTreeSet;

use cedar_policy_core::{
    ast::{BinaryOp, EntityType, EntityUID, ExprKind, Var},
    validator::{
        ValidatorEntityTypeKind,
        types::{EntityKind, Type},
    },
};

use crate::{
    check::is_near_slip,
    mapping::Origin,
    policies::Rule,
    project::{Project, applies_to, literals},
    source::{error_at, suggestion},
    values::{self, id_of},
};

struct Checker<'a> {
    project: &'a Project,
    /// The types whose ids come from a call, and so need not be listed.
    open: BTreeSet<EntityType>,
    /// The entities that the mapping names.
    fixed: BTreeSet<EntityUID>,
}

pub fn problems(project: &Project) -> Vec<String> {
    let (checker, store, mut problems) = (Checker::new(project), &project.store, Vec::new());
    for rule in &project.rules {
        let groups = used_as_groups(rule);
        for uid in literals(rule) {
            let problem = checker.entity(uid, groups.contains(uid));
            problems.extend(problem.map(|problem| rule.error(uid.loc(), problem)));
        }
        for expr in rule.expr.subexpressions() {
            let problem = match expr.expr_kind() {
                ExprKind::Is { entity_type, .. } if !entity_type.is_action() => {
                    checker.kind(entity_type)
                }
                _ => None,
            };
            problems.extend(problem.map(|problem| rule.error(expr.source_loc(), problem)));
        }
    }
    // A misspelt parent takes its member out of the group that a `forbid` names.
    let named: BTreeSet<&EntityUID> = project.rules.iter().flat_map(literals).collect();
    let likely: BTreeSet<_> = store
        .groups
        .iter()
        .filter(|uid| store.locations.contains_key(uid))
        .chain(named.iter().copied().filter(|uid| store.has(uid)))
        .collect();
    for (uid, location) in
        store.mentioned.iter().filter(|(uid, _)| store.groups.contains(uid) && !named.contains(uid))
    {
        if let Some(meant) = likely.iter().find(|other| is_slip_for(uid, other)) {
            let problem = format!(
                "there is no `{uid}`; did you mean `{meant}`? If not, list it as an entity"
            );
            problems.push(error_at(location, problem));
        }
    }
    for mapped in
        project.mapping.sections().flat_map(|own| own.principal.iter().chain(&own.resource))
    {
        if let (Origin::Fixed(id), [kind]) = (&mapped.origin, &mapped.types[..]) {
            let problem = checker.slip(&values::uid(kind, id));
            problems.extend(
                problem.map(|problem| error_at(&project.mapping.location(mapped.line), problem)),
            );
        }
    }
    problems
}

fn is_slip_for(uid: &EntityUID, other: &EntityUID) -> bool {
    match uid.entity_type() == other.entity_type() {
        true => is_near_slip(id_of(uid), id_of(other)),
        false => {
            uid.eid() == other.eid()
                && is_near_slip(&uid.entity_type().to_string(), &other.entity_type().to_string())
        }
    }
}

fn used_as_groups(rule: &Rule) -> BTreeSet<&EntityUID> {
    let groups = rule.expr.subexpressions().filter_map(|expr| match expr.expr_kind() {
        ExprKind::BinaryApp { op: BinaryOp::In, arg2, .. } => Some(arg2.subexpressions()),
        _ => None,
    });
    groups.flatten().filter_map(crate::project::literal).collect()
}

impl<'a> Checker<'a> {
    fn new(project: &'a Project) -> Self {
        let (mut open, mut fixed) =
            (BTreeSet::from([project.tool_type.clone()]), BTreeSet::from([project.agent.clone()]));
        for section in project.mapping.sections() {
            for (var, mapped) in
                [(Var::Principal, &section.principal), (Var::Resource, &section.resource)]
            {
                let Some(mapped) = mapped else { continue };
                let actions = project.store.schema.iter().flat_map(|schema| schema.action_ids());
                let inferred = actions
                    .flat_map(|action| applies_to(action, var))
                    .filter(|_| mapped.types.is_empty());
                let types = mapped.types.iter().chain(inferred);
                match &mapped.origin {
                    Origin::Fixed(id) if !mapped.names_type => {
                        fixed.extend(types.map(|kind| values::uid(kind, id)))
                    }
                    _ => open.extend(types.cloned()),
                }
            }
            for (name, field) in &section.context {
                let declared = project.declarations_of(name).into_iter().map(|own| &*own.attr_type);
                field.kind.iter().chain(declared).for_each(|kind| entity_types(kind, &mut open));
            }
        }
        Self { project, open, fixed }
    }

    fn kind(&self, kind: &EntityType) -> Option<String> {
        let (name, types) = (kind.to_string(), &self.project.store.types);
        let known = types.keys().map(ToString::to_string);
        (!types.contains_key(kind))
            .then(|| format!("there is no entity type `{name}`{}", suggestion(&name, known)))
    }

    fn entity(&self, uid: &EntityUID, is_group: bool) -> Option<String> {
        let (project, store) = (self.project, &self.project.store);
        if uid.is_action() {
            let is_mapped =
                || project.mapping.tools.keys().any(|tool| project.action_of(tool) == *uid);
            let can_be = *uid.entity_type() == project.action_type || store.has(uid) || is_mapped();
            let meant = values::uid(&project.action_type, id_of(uid));
            return (!can_be).then(|| format!("no action is `{uid}`; did you mean `{meant}`?"));
        }
        if store.has(uid) || self.fixed.contains(uid) {
            return None;
        }
        let Some(kind) = store.types.get(uid.entity_type()) else {
            return self
                .kind(uid.entity_type())
                .map(|why| format!("`{uid}` is not in entities.json, and {why}"));
        };
        if let ValidatorEntityTypeKind::Enum(ids) = &kind.kind {
            let problem = || {
                format!("the schema's `enum` has no `{uid}`{}", suggestion(id_of(uid), ids.iter()))
            };
            return (!ids.contains(uid.eid())).then(problem);
        }
        if self.open.contains(uid.entity_type()) && (!is_group || kind.descendants.is_empty()) {
            // The tools are checked when they are known.
            return self.slip(uid).filter(|_| *uid.entity_type() != project.tool_type);
        }
        let alike =
            store.all().chain(&self.fixed).filter(|own| own.entity_type() == uid.entity_type());
        Some(format!("`{uid}` is not in entities.json{}", suggestion(id_of(uid), alike.map(id_of))))
    }

    fn slip(&self, uid: &EntityUID) -> Option<String> {
        let store = &self.project.store;
        let meant =
            store.all().find(|other| is_slip_for(uid, other)).filter(|_| !store.has(uid))?;
        Some(format!(
            "`{uid}` is not in entities.json; did you mean `{meant}`? If not, list it there"
        ))
    }
}

fn entity_types(kind: &Type, found: &mut BTreeSet<EntityType>) {
    match kind {
        Type::Entity(EntityKind::Entity(own)) => found.extend(own.get_single_entity().cloned()),
        Type::Set { element_type: Some(item) } => entity_types(item, found),
        Type::Record { attrs, .. } => {
            attrs.iter().for_each(|(_, own)| entity_types(&own.attr_type, found))
        }
        _ => {}
    }
}
