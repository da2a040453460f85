//! The policies of every file, with each template filled in by its links.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    sync::Arc,
};

use cedar_policy_core::{
    ast::{ActionConstraint, Effect, EntityUID, Expr, PolicyID, SlotId, Template},
    parser::{Loc, parse_policyset},
};
use lockgate_policy::description::{Location, Named};
use serde_json::Value;

use crate::{
    access::Access,
    annotations::{Notes, Screening},
    condition::Condition,
    source::{Lines, Sources, error_at, explain, refuse, suggestion},
};

/// A Cedar policy, or one link of a template.
pub struct Rule {
    /// It has no slots.
    pub policy: Template,
    /// Its scope and all its clauses.
    pub expr: Expr,
    pub condition: Condition,
    pub accesses: Vec<Access>,
    pub notes: Notes,
    /// Its `@id`, or its link's id.
    pub id: Option<String>,
    /// Of the policy, or of its link.
    pub location: Location,
    file: String,
    lines: Lines,
}

/// A policy or a template as it is written.
struct Written {
    template: Arc<Template>,
    /// Among those of all the files.
    index: usize,
    location: Location,
    lines: Lines,
}

/// In the order of the files, and then of the links.
pub fn read(sources: &Sources<'_>) -> Result<Vec<Rule>, String> {
    let (mut all, mut problems) = (Vec::new(), Vec::new());
    for source in &sources.policies {
        let set = match parse_policyset(source.text) {
            Ok(set) => set,
            Err(errors) => {
                problems.push(source.diagnosis(&errors));
                continue;
            }
        };
        let start = |template: &Template| template.loc().map_or(0, Loc::start);
        let mut templates: Vec<_> = set.all_templates().collect();
        templates.sort_by_key(|template| start(template));
        for template in templates {
            let lines = source.lines();
            let location = source.location(lines.at(start(template)));
            all.push(Written {
                template: template.clone().into(),
                index: all.len(),
                location,
                lines,
            });
        }
    }
    refuse(problems)?;
    if all.is_empty() {
        return Err("expected at least one policy, in a `.cedar` file".into());
    }
    let (policies, templates): (Vec<_>, Vec<_>) =
        all.iter().partition(|written| written.template.is_static());
    let mut rules: Vec<_> = policies
        .iter()
        .map(|own| own.rule((*own.template).clone(), own.annotated_id(), own.location.clone()))
        .collect();
    let mut is_linked = vec![false; all.len()];
    for source in &sources.links {
        for (json, location) in source.json_items("links")? {
            let linked = link(json, &templates, &mut is_linked);
            let linked = linked.map_err(|problem| error_at(&location, problem));
            rules.push(linked.and_then(|(own, policy, id)| own.rule(policy, Some(id), location)));
        }
    }
    let mut problems: Vec<_> =
        rules.iter().filter_map(|rule| rule.as_ref().err().cloned()).collect();
    for unlinked in templates.iter().filter(|template| !is_linked[template.index]) {
        let (id, slots) = (unlinked.template_id(), unlinked.template.slots());
        let args: Vec<_> = slots.map(|slot| format!(r#""{}": "TYPE::\"ID\"""#, slot.id)).collect();
        let problem = format!(
            "nothing links the template `{id}`, so it never applies; add \
             `{{\"template_id\": \"{id}\", \"link_id\": \"NAME\", \"args\": {{{}}}}}` to the list in links.json",
            args.join(", ")
        );
        problems.push(error_at(&unlinked.location, problem));
    }
    refuse(problems)?;
    rules.into_iter().collect()
}

/// One entry of the file that `cedar link` writes.
fn link<'a>(
    json: &str,
    templates: &[&'a Written],
    is_linked: &mut [bool],
) -> Result<(&'a Written, Template, String), String> {
    let entry: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let (Some(template_id), Some(link_id), Some(args)) =
        (entry["template_id"].as_str(), entry["link_id"].as_str(), entry["args"].as_object())
    else {
        return Err("expected a link with `template_id` and `link_id` as text, and `args`".into());
    };
    let mut named = templates.iter().filter(|written| written.template_id() == template_id);
    let written = named.next().ok_or_else(|| {
        let known = templates.iter().map(|written| written.template_id());
        format!("there is no template `{template_id}`{}", suggestion(template_id, known))
    })?;
    is_linked[written.index] = true;
    if named.next().is_some() {
        return Err(format!("several templates have `@id(\"{template_id}\")`"));
    }
    let slots: BTreeMap<String, SlotId> =
        written.template.slots().map(|slot| (slot.id.to_string(), slot.id)).collect();
    let mut values = HashMap::new();
    for (name, value) in args {
        let slot = slots.get(name).ok_or_else(|| {
            format!("`{template_id}` has no slot `{name}`{}", suggestion(name, slots.keys()))
        })?;
        let uid = value.as_str().and_then(|text| text.parse::<EntityUID>().ok());
        let uid = uid.ok_or_else(|| {
            format!(
                r#"expected `{name}` to be an entity such as "User::\"ada\"", and found {value}"#
            )
        })?;
        values.insert(*slot, uid);
    }
    let template = &written.template;
    let id = PolicyID::from_string(link_id);
    let linked = Template::link(template.clone(), id.clone(), values).map_err(|e| explain(&e))?;
    let filled = Template::new(
        id,
        template.loc().cloned(),
        (**template.annotations_arc()).clone(),
        template.effect(),
        linked.principal_constraint(),
        template.action_constraint().clone(),
        linked.resource_constraint(),
        template.non_scope_constraints().cloned(),
    );
    Ok((written, filled, link_id.into()))
}

impl Written {
    fn annotated_id(&self) -> Option<String> {
        crate::annotations::find(&self.template, "id").map(Into::into)
    }

    /// With no `@id`, it is the one that Cedar gives.
    fn template_id(&self) -> String {
        self.annotated_id().unwrap_or_else(|| format!("policy{}", self.index))
    }

    fn rule(
        &self,
        policy: Template,
        id: Option<String>,
        location: Location,
    ) -> Result<Rule, String> {
        let notes = Notes::read(&policy, &self.template_id())
            .map_err(|problem| error_at(&self.location, problem))?;
        let expr = policy.condition();
        let (condition, accesses) = (Condition::new(&expr), Access::all_in(&expr));
        let (file, lines) = (self.location.file.clone(), self.lines.clone());
        Ok(Rule { policy, expr, condition, accesses, notes, id, location, file, lines })
    }
}

impl Rule {
    /// How a message names it.
    pub fn name(&self) -> String {
        match &self.id {
            Some(id) => format!("the policy `{id}`"),
            None => format!("the `{}` with no `@id`", self.policy.effect()),
        }
    }

    /// For a message that has no location of its own.
    pub fn name_at(&self, loc: Option<&Loc>) -> String {
        match self.location_of(loc) {
            Location { file, line } if file.is_empty() => format!("{} (line {line})", self.name()),
            Location { file, line } => format!("{} ({file}:{line})", self.name()),
        }
    }

    /// An entity that a link filled in was not read from the policy's file, so it is at the link.
    pub fn location_of(&self, loc: Option<&Loc>) -> Location {
        let is_own =
            |loc: &&Loc| self.policy.loc().is_some_and(|own| Arc::ptr_eq(&own.src, &loc.src));
        match loc.filter(is_own) {
            Some(loc) => Location { file: self.file.clone(), line: self.lines.at(loc.start()) },
            None => self.location.clone(),
        }
    }

    pub fn problem(&self, loc: Option<&Loc>, problem: impl Display) -> Named {
        Named { name: format!("in {}, {problem}", self.name()), location: self.location_of(loc) }
    }

    pub fn error(&self, loc: Option<&Loc>, problem: impl Display) -> String {
        let Named { name, location } = self.problem(loc, problem);
        error_at(&location, name)
    }

    /// Whether it lets a call through by itself.
    pub fn permits(&self) -> bool {
        self.policy.effect() == Effect::Permit && !self.notes.asks && !self.screens()
    }

    /// Whether it is about results, and so has no say in a call.
    pub fn screens(&self) -> bool {
        self.notes.screening.is_some()
    }

    /// The names of the selectors in its `@redact`.
    pub fn redacts(&self) -> &[String] {
        match &self.notes.screening {
            Some(Screening::Redact(names)) => names,
            _ => &[],
        }
    }

    pub fn is_unscoped(&self) -> bool {
        *self.policy.action_constraint() == ActionConstraint::Any
    }

    /// Whether its scope lets it apply to an action that is in these groups.
    pub fn covers(&self, action: &EntityUID, is_in: impl Fn(&EntityUID) -> bool) -> bool {
        match self.policy.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(own) => **own == *action,
            ActionConstraint::In(own) => own.iter().any(|own| **own == *action || is_in(own)),
        }
    }
}
