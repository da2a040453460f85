//! Policies, entities and mapping together, and what they come to for each tool.

use std::collections::{BTreeMap, BTreeSet};

use cedar_policy_core::{
    ast::{EntityType, EntityUID, Expr, ExprKind, Literal, Name, Var},
    validator::{
        ValidatorActionId,
        types::{AttributeType, Type},
    },
};

use crate::{
    access::Wanted,
    entities::Store,
    mapping::{EntityMapping, Field, Mapping, Origin},
    policies::{self, Rule},
    source::{Sources, error_at, explain, listed},
    values,
};

pub struct Project {
    pub rules: Vec<Rule>,
    pub store: Store,
    pub mapping: Mapping,
    pub action_type: EntityType,
    /// The principal, where none is mapped.
    pub agent: EntityUID,
    /// The resource's type, where none is mapped.
    pub tool_type: EntityType,
}

/// How the calls of one tool become requests.
pub struct Plan {
    /// None if it is `action_type` and the tool's name.
    pub action: Option<EntityUID>,
    /// With the types that the schema leaves them.
    pub principal: Option<EntityMapping>,
    pub resource: Option<EntityMapping>,
    pub context: BTreeMap<String, Field>,
    /// The rules whose scope takes in its action, by index.
    pub rules: Vec<usize>,
    /// Of the context: by the rules about calls, and by those about results.
    pub wanted: Wanted,
    pub wanted_of_result: Wanted,
    /// Why the mapping and the schema allow no request for it.
    pub conflict: Option<(usize, String)>,
}

impl Project {
    pub fn read(sources: &Sources<'_>) -> Result<Self, String> {
        let rules = policies::read(sources)?;
        let mut store = Store::read(sources)?;
        let screens = rules.iter().any(Rule::screens);
        let mapping = Mapping::read(sources.request.as_ref(), &store, screens)?;
        let namespace = match &mapping.namespace {
            Some(namespace) => namespace.clone(),
            None => infer_namespace(&rules, &store, &mapping)?,
        };
        let named = |name: &str| name.parse::<EntityType>().map_err(|error| explain(&error));
        let action_type = named("Action")?.qualify_with(namespace.as_ref());
        // The namespace's own `Agent` and `Tool` are used if anything names them.
        let own = |name: &str| {
            let (plain, qualified) = (named(name)?, named(name)?.qualify_with(namespace.as_ref()));
            let is_named = store.types.contains_key(&qualified)
                || rules.iter().flat_map(literals).any(|uid| *uid.entity_type() == qualified);
            Ok::<_, String>(if is_named { qualified } else { plain })
        };
        let (agent, tool_type) = (values::uid(&own("Agent")?, "agent"), own("Tool")?);
        let entities = mapping
            .sections()
            .flat_map(|section| section.principal.iter().chain(&section.resource));
        for kind in
            entities.flat_map(|entity| &entity.types).chain([agent.entity_type(), &tool_type])
        {
            store.declare(kind);
        }
        Ok(Self { rules, store, mapping, action_type, agent, tool_type })
    }

    pub fn action_of(&self, tool: &str) -> EntityUID {
        match self.mapping.tools.get(tool).and_then(|section| section.action.as_deref()) {
            Some(text) => text.parse().unwrap_or_else(|_| values::uid(&self.action_type, text)),
            None => values::uid(&self.action_type, tool),
        }
    }

    pub fn covers(&self, rule: &Rule, action: &EntityUID) -> bool {
        rule.covers(action, |group| self.store.is_in(action, group))
    }

    /// Every action that any file names.
    pub fn named_actions(&self) -> BTreeSet<EntityUID> {
        let named = self.rules.iter().flat_map(literals).chain(self.store.all());
        let mapped = self.mapping.tools.keys().map(|tool| self.action_of(tool));
        named.filter(|uid| uid.is_action()).cloned().chain(mapped).collect()
    }

    /// The schema's declaration of an action that requests may have.
    pub fn declared(&self, action: &EntityUID) -> Option<&ValidatorActionId> {
        let declared = self.store.schema.as_ref()?.get_action_id(action);
        declared.filter(|declared| declared.principals().next().is_some())
    }

    /// The schema's declarations of a field of the context, in the order of their actions.
    pub fn declarations_of(&self, field: &str) -> Vec<&AttributeType> {
        let actions = self.store.locations.keys().filter(|uid| uid.is_action());
        actions.filter_map(|action| context_field(self.declared(action)?, field)).collect()
    }

    /// With no tool, it is for those that no file names.
    pub fn plan(&self, tool: Option<&str>) -> Plan {
        let action = tool.map(|tool| self.action_of(tool));
        let declared = action.as_ref().and_then(|action| self.declared(action));
        let (common, own) =
            (&self.mapping.common, tool.and_then(|tool| self.mapping.tools.get(tool)));
        let mut conflict = None;
        let [principal, resource] = [Var::Principal, Var::Resource].map(|var| {
            let mapped = own.and_then(|own| own.entity(var)).or(common.entity(var))?;
            self.narrow(mapped, var, declared)
                .map_err(|why| conflict = Some((mapped.line, why)))
                .ok()
        });

        // A field that the schema declares belongs to the actions that it is declared for.
        let applies = |(name, field): &(&String, &Field)| match declared {
            _ if self.declarations_of(name).is_empty() => true,
            Some(declared) => context_field(declared, name).is_some(),
            None => !matches!(field.origin, Origin::Argument(_)),
        };
        let fields = common
            .context
            .iter()
            .filter(applies)
            .chain(own.into_iter().flat_map(|own| &own.context));
        let typed = |(name, field): (&String, &Field)| {
            let mut field = field.clone();
            let own = declared.and_then(|declared| context_field(declared, name));
            if let Some(declaration) = own.or(self.declarations_of(name).first().copied()) {
                field.kind.get_or_insert_with(|| (*declaration.attr_type).clone());
                field.is_optional |= !declaration.is_required;
            }
            (name.clone(), field)
        };
        let is_covered = |index: &usize| match &action {
            Some(action) => self.covers(&self.rules[*index], action),
            None => self.rules[*index].is_unscoped(),
        };
        let rules: Vec<_> = (0..self.rules.len()).filter(is_covered).collect();
        let [wanted, wanted_of_result] = [false, true].map(|screens| {
            let own = rules.iter().map(|index| &self.rules[*index]);
            let own = own.filter(|rule| rule.screens() == screens);
            Wanted::of_context(own.flat_map(|rule| &rule.accesses))
        });
        Plan {
            context: fields.map(typed).collect(),
            action,
            principal,
            resource,
            rules,
            wanted,
            wanted_of_result,
            conflict,
        }
    }

    fn narrow(
        &self,
        mapped: &EntityMapping,
        var: Var,
        declared: Option<&ValidatorActionId>,
    ) -> Result<EntityMapping, String> {
        let actions = match declared {
            Some(declared) => vec![declared],
            None if !mapped.types.is_empty() => return Ok(mapped.clone()),
            None => self.store.schema.iter().flat_map(|schema| schema.action_ids()).collect(),
        };
        let allowed: BTreeSet<_> =
            actions.into_iter().flat_map(|action| applies_to(action, var)).collect();
        let is_mapped =
            |kind: &&&EntityType| mapped.types.is_empty() || mapped.types.contains(kind);
        let types: Vec<_> = allowed.iter().filter(is_mapped).map(|kind| (*kind).clone()).collect();
        let allowed = listed(&allowed.iter().map(ToString::to_string).collect::<Vec<_>>());
        match types.len() {
            0 => Err(format!("the schema gives its {var} another type: {allowed}")),
            2.. if !mapped.names_type => Err(format!(
                "the schema lets its {var} be any of {allowed}, so the mapping needs a `type` or `types`"
            )),
            _ => Ok(EntityMapping { types, ..mapped.clone() }),
        }
    }
}

impl Plan {
    pub fn entity(&self, var: Var) -> Option<&EntityMapping> {
        if var == Var::Principal { self.principal.as_ref() } else { self.resource.as_ref() }
    }
}

pub fn applies_to(action: &ValidatorActionId, var: Var) -> BTreeSet<&EntityType> {
    if var == Var::Principal { action.principals().collect() } else { action.resources().collect() }
}

fn context_field<'a>(action: &'a ValidatorActionId, name: &str) -> Option<&'a AttributeType> {
    let Type::Record { attrs, .. } = action.context_type()? else { return None };
    attrs.get_attr(name)
}

/// The entities that a rule names.
pub fn literals(rule: &Rule) -> impl Iterator<Item = &EntityUID> {
    rule.expr.subexpressions().filter_map(literal)
}

pub fn literal(expr: &Expr) -> Option<&EntityUID> {
    let ExprKind::Lit(Literal::EntityUID(uid)) = expr.expr_kind() else { return None };
    Some(uid)
}

/// That of the declared actions, or else of those that the policies name.
fn infer_namespace(
    rules: &[Rule],
    store: &Store,
    mapping: &Mapping,
) -> Result<Option<Name>, String> {
    let mapped: Vec<EntityUID> =
        mapping.tools.values().filter_map(|own| own.action.as_ref()?.parse().ok()).collect();
    let is_tool =
        |uid: &EntityUID| uid.is_action() && !store.groups.contains(uid) && !mapped.contains(uid);
    let namespace = |uid: &EntityUID| {
        let kind = uid.entity_type().to_string();
        kind.rsplit_once("::").map_or("", |(namespace, _)| namespace).to_owned()
    };
    let declared = store.locations.iter().filter(|(uid, _)| is_tool(uid));
    let mut found: BTreeMap<_, _> =
        declared.map(|(uid, location)| (namespace(uid), location.clone())).collect();
    if found.is_empty() {
        for rule in rules {
            found.extend(
                literals(rule)
                    .filter(|uid| is_tool(uid))
                    .map(|uid| (namespace(uid), rule.location_of(uid.loc()))),
            );
        }
    }
    let types: Vec<_> = found
        .keys()
        .map(|own| format!("{own}::Action").trim_start_matches(':').to_owned())
        .collect();
    match found.pop_last() {
        Some((last, location)) if !found.is_empty() => Err(error_at(
            &location,
            format!(
                "the actions have several types, {}; if that is meant, say which the tools have, \
                 with `namespace: {last}` in request.yaml",
                listed(&types)
            ),
        )),
        last => Ok(last.and_then(|(namespace, _)| namespace.parse().ok())),
    }
}
