//! request.yaml, which says how a call becomes a Cedar request.

use std::collections::BTreeMap;

use cedar_policy_core::{
    ast::{EntityType, EntityUID, Name, Var},
    validator::types::Type,
};
use lockgate_policy::description::{Location, Named};
use lockgate_yaml::{Error, Fields, Node, Read};

use crate::{
    counters::Definition,
    entities::Store,
    questions::{self, Question},
    request::parts,
    screening::NamedSelectors,
    source::{Source, suggestion},
    values,
};

#[derive(Default)]
pub struct Mapping {
    pub file: String,
    /// It is `Some(None)` for `namespace: ""`.
    pub namespace: Option<Option<Name>>,
    pub zone: Option<Named>,
    pub counters: Vec<Definition>,
    pub questions: Vec<Question>,
    pub selectors: Vec<NamedSelectors>,
    /// Whether some policy screens results. Otherwise `context.result` is free to be mapped.
    pub screens: bool,
    /// For every tool.
    pub common: Section,
    pub tools: BTreeMap<String, Section>,
}

#[derive(Default)]
pub struct Section {
    pub line: usize,
    /// An action's id, or all of it, as in `Shop::Action::"Refund"`.
    pub action: Option<String>,
    pub principal: Option<EntityMapping>,
    pub resource: Option<EntityMapping>,
    pub context: BTreeMap<String, Field>,
}

#[derive(Clone)]
pub struct EntityMapping {
    pub origin: Origin,
    /// Empty if the schema is to say.
    pub types: Vec<EntityType>,
    /// The value is `Type::"id"`, and not an id alone.
    pub names_type: bool,
    pub line: usize,
}

#[derive(Clone)]
pub struct Field {
    pub origin: Origin,
    pub kind: Option<Type>,
    pub is_optional: bool,
    pub line: usize,
}

#[derive(Clone)]
pub enum Origin {
    Attribute(String),
    /// Keys and list indexes.
    Argument(Vec<String>),
    Fixed(String),
}

impl Mapping {
    pub fn read(source: Option<&Source<'_>>, store: &Store, screens: bool) -> Result<Self, String> {
        let Some(source) = source else { return Ok(Self { screens, ..Self::default() }) };
        let read = lockgate_yaml::parse(source.text)
            .and_then(|root| Self::of(&root, source.path, store, screens));
        read.map_err(|error| source.error(error.line, error.problem))
    }

    fn of(root: &Node, file: &str, store: &Store, screens: bool) -> Read<Self> {
        let keys = ["namespace", "principal", "resource", "context", "zone", "counters", "tools"];
        let fields = root.fields(&[&keys[..], &questions::PARTS, &["selectors"]].concat())?;
        let namespace = fields.get("namespace", |node| match node.text()? {
            "" => Ok(None),
            text => text
                .parse()
                .map(Some)
                .map_err(|_| node.error("expected a namespace such as `Shop`")),
        })?;
        let zone = fields.get("zone", |node| read_zone(node, file))?;
        let counters = fields.get("counters", |node| {
            node.entries()?
                .iter()
                .map(|entry| Definition::read(entry, file, zone.as_ref()))
                .collect()
        })?;
        let tools = fields.get("tools", |node| {
            let section = |(name, node): &(Node, Node)| {
                let fields = node.fields(&["action", "principal", "resource", "context"])?;
                Ok((name.text()?.to_owned(), Section::read(&fields, name.line(), store)?))
            };
            node.entries()?.iter().map(section).collect()
        })?;
        let selectors = fields
            .get("selectors", |node| node.entries()?.iter().map(NamedSelectors::read).collect())?;
        let mapping = Self {
            file: file.into(),
            namespace,
            zone,
            counters: counters.unwrap_or_default(),
            questions: questions::read(&fields)?,
            selectors: selectors.unwrap_or_default(),
            screens,
            common: Section::read(&fields, root.line(), store)?,
            tools: tools.unwrap_or_default(),
        };
        for (name, field) in mapping.sections().flat_map(|section| &section.context) {
            if parts::names(&mapping).contains(&name.as_str()) {
                let problem = format!("Lockgate fills in `context.{name}`; choose another name");
                return Err(Error::new(field.line, problem));
            }
        }
        Ok(mapping)
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        [&self.common].into_iter().chain(self.tools.values())
    }

    pub fn questions_under(&self, part: &str) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(move |question| question.part == part)
    }

    /// Whether it has questions under this part, which is otherwise free to be mapped.
    pub fn asks(&self, part: &str) -> bool {
        self.questions_under(part).next().is_some()
    }

    pub fn location(&self, line: usize) -> Location {
        Location { file: self.file.clone(), line }
    }
}

/// Only the host knows the zones, so it checks the name against the description.
pub fn read_zone(node: &Node, file: &str) -> Read<Named> {
    Ok(Named {
        name: node.text()?.into(),
        location: Location { file: file.into(), line: node.line() },
    })
}

pub fn read_path(node: &Node) -> Read<Vec<String>> {
    let steps: Vec<String> = node.text()?.split('.').map(Into::into).collect();
    match steps.iter().any(String::is_empty) {
        true => Err(node.error("expected an argument's path, such as `order.id` or `items.0.sku`")),
        false => Ok(steps),
    }
}

impl Section {
    pub fn entity(&self, var: Var) -> Option<&EntityMapping> {
        if var == Var::Principal { self.principal.as_ref() } else { self.resource.as_ref() }
    }

    fn read(fields: &Fields<'_>, line: usize, store: &Store) -> Read<Self> {
        let context = fields.get("context", |node| {
            let field = |(name, node): &(Node, Node)| {
                Ok((name.text()?.to_owned(), Field::read(node, store)?))
            };
            node.entries()?.iter().map(field).collect()
        })?;
        let action = fields.get("action", |node| match node.text()? {
            text if text.contains("::\"")
                && !text.parse().is_ok_and(|uid: EntityUID| uid.is_action()) =>
            {
                Err(node
                    .error("expected an action, such as `Refund` or `Shop::Action::\"Refund\"`"))
            }
            text => Ok(text.to_owned()),
        })?;
        Ok(Self {
            line,
            action,
            principal: fields.get("principal", |node| EntityMapping::read(node, store))?,
            resource: fields.get("resource", |node| EntityMapping::read(node, store))?,
            context: context.unwrap_or_default(),
        })
    }
}

impl EntityMapping {
    fn read(node: &Node, store: &Store) -> Read<Self> {
        let fields = node.fields(&["type", "types", "attribute", "argument", "id"])?;
        let one = fields.get("type", |node| read_entity_type(node, store))?;
        let several =
            fields.get("types", |node| node.each(|node| read_entity_type(node, store)))?;
        if one.is_some() && several.is_some() {
            return Err(node.error("expected `type`, for a value that is an id, or `types`, for one that is `Type::\"id\"`, and found both"));
        }
        if one.is_none() && several.is_none() && store.schema.is_none() {
            return Err(node.error("`type` is missing, and there is no schema to take it from"));
        }
        Ok(Self {
            origin: Origin::read(node, &fields, "id")?,
            names_type: several.is_some(),
            types: several.unwrap_or_else(|| one.into_iter().collect()),
            line: node.line(),
        })
    }
}

fn read_entity_type(node: &Node, store: &Store) -> Read<EntityType> {
    let text = node.text()?;
    let kind = text.parse().ok().filter(|kind: &EntityType| !kind.is_action());
    let kind = kind.ok_or_else(|| {
        node.error(format!("expected an entity type such as `User`, and found `{text}`"))
    })?;
    if store.types.contains_key(&kind) {
        return Ok(kind);
    }
    let known: Vec<_> = store.types.keys().map(ToString::to_string).collect();
    let qualified: Vec<_> =
        store.types.keys().filter(|own| own.name().basename().to_string() == text).collect();
    match qualified[..] {
        [only] => Ok(only.clone()),
        _ if store.schema.is_some()
            || known.iter().any(|own| crate::check::is_near_slip(text, own)) =>
        {
            Err(node.error(format!("there is no entity type `{text}`{}", suggestion(text, known))))
        }
        _ => Ok(kind),
    }
}

impl Field {
    fn read(node: &Node, store: &Store) -> Read<Self> {
        let fields = node.fields(&["attribute", "argument", "value", "type", "optional"])?;
        Ok(Self {
            origin: Origin::read(node, &fields, "value")?,
            kind: fields.get("type", |node| read_type(node, node.text()?, store))?,
            is_optional: fields.get("optional", Node::boolean)?.unwrap_or(false),
            line: node.line(),
        })
    }
}

fn read_type(node: &Node, text: &str, store: &Store) -> Read<Type> {
    if let Some(item) = text.strip_prefix("Set<").and_then(|rest| rest.strip_suffix('>')) {
        return Ok(Type::set(read_type(node, item, store)?.into()));
    }
    let plain =
        [("String", Type::String), ("Long", Type::Long), ("Bool", Type::primitive_boolean())];
    let extensions = values::EXTENSIONS.map(|(name, _)| (name, values::extension_type(name)));
    let mut known: BTreeMap<String, Type> =
        plain.into_iter().chain(extensions).map(|(name, kind)| (name.into(), kind)).collect();
    known.extend(store.types.keys().map(|kind| (kind.to_string(), values::entity_type(kind))));
    let found = known.get(text).cloned();
    found.ok_or_else(|| {
        node.error(format!("there is no type `{text}`{}", suggestion(text, known.keys())))
    })
}

impl Origin {
    fn read(node: &Node, fields: &Fields<'_>, fixed: &str) -> Read<Self> {
        match ["attribute", "argument", fixed].map(|key| fields.node(key)) {
            [Some(name), None, None] => Ok(Self::Attribute(name.text()?.into())),
            [None, Some(path), None] => Ok(Self::Argument(read_path(path)?)),
            [None, None, Some(value)] => Ok(Self::Fixed(value.text()?.into())),
            _ => Err(node
                .error(format!("expected exactly one of `attribute`, `argument` and `{fixed}`"))),
        }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Attribute(name) => write!(f, "the run's attribute `{name}`"),
            Self::Argument(path) => write!(f, "the argument `{}`", path.join(".")),
            Self::Fixed(text) => write!(f, "the value `{text}`"),
        }
    }
}
