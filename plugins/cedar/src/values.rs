//! Cedar's values and types, from text.

use std::sync::{Arc, LazyLock};

use cedar_policy_core::{
    ast::{Eid, EntityType, EntityUID, Name, PartialValue, Value, ValueKind},
    extensions::Extensions,
    validator::types::{AttributeType, Attributes, EntityKind, EntityLUB, OpenTag, Type},
};
use lockgate_policy::Decimal;
use smol_str::SmolStr;

/// Each extension type, and the function that makes one.
pub const EXTENSIONS: [(&str, &str); 4] =
    [("decimal", "decimal"), ("ipaddr", "ip"), ("datetime", "datetime"), ("duration", "duration")];

/// Parsed once, since that takes longer than a call does.
static NAMES: LazyLock<Vec<(&str, Name, Name)>> = LazyLock::new(|| {
    let parse = |(kind, function): (&'static str, &str)| {
        Some((kind, kind.parse().ok()?, function.parse().ok()?))
    };
    EXTENSIONS.into_iter().filter_map(parse).collect()
});

pub fn extension(kind: &str, text: &str) -> Option<Value> {
    let (_, _, function) = NAMES.iter().find(|(name, ..)| *name == kind)?;
    match Extensions::all_available().func(function).ok()?.call(&[text.into()]).ok()? {
        PartialValue::Value(value) => Some(value),
        PartialValue::Residual(_) => None,
    }
}

pub fn extension_type(kind: &str) -> Type {
    let found = NAMES.iter().find(|(name, ..)| *name == kind);
    found.map_or(Type::Never, |(_, name, _)| Type::ExtensionType { name: name.clone() })
}

pub fn is_decimal(value: &Value) -> bool {
    let ValueKind::ExtensionValue(value) = value.value_kind() else { return false };
    NAMES.iter().any(|(kind, name, _)| *kind == "decimal" && value.typename() == *name)
}

/// A JSON number with no exponent, unless it is far beyond what Cedar can hold.
pub fn plain_digits(number: &str) -> Option<String> {
    const EXPONENT_MAX: u32 = 64;
    let Some((_, exponent)) = number.split_once(['e', 'E']) else { return Some(number.into()) };
    exponent.parse::<i32>().ok().filter(|exponent| exponent.unsigned_abs() <= EXPONENT_MAX)?;
    Some(number.parse::<Decimal>().ok()?.to_string())
}

/// Exactly that number, or nothing: rounding could carry it across a limit.
pub fn decimal(number: &str) -> Option<Value> {
    let digits = plain_digits(number)?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    extension("decimal", &format!("{whole}.{:0<1}", fraction.trim_end_matches('0')))
}

pub const DECIMAL_RANGE: &str =
    "a Cedar `decimal` has at most four places, and lies within ±922,337,203,685,477";

pub fn long(number: &str) -> Option<Value> {
    plain_digits(number)?.parse::<i64>().ok().map(Value::from)
}

pub fn uid(kind: &EntityType, id: &str) -> EntityUID {
    EntityUID::from_components(kind.clone(), Eid::new(id), None)
}

pub fn id_of(uid: &EntityUID) -> &str {
    uid.eid().as_ref()
}

pub fn entity_type(kind: &EntityType) -> Type {
    Type::Entity(EntityKind::Entity(EntityLUB::single_entity(kind.clone())))
}

/// From each attribute's name, its type, and whether it is always there.
pub fn attributes(fields: impl IntoIterator<Item = (SmolStr, Type, bool)>) -> Attributes {
    let typed = |(name, kind, required)| (name, AttributeType::new(Arc::new(kind), required));
    Attributes::with_attributes(fields.into_iter().map(typed))
}

pub fn record_type(fields: impl IntoIterator<Item = (SmolStr, Type, bool)>) -> Type {
    Type::Record { attrs: attributes(fields), open_attributes: OpenTag::ClosedAttributes }
}
