//! Finds the arguments that a type reads, by watching what it asks serde for.
//!
//! Each probe leads the type down one path and stops there with an error that holds what was asked
//! for. So no value has to be made up, and no validation can get in the way.

use std::{
    any::type_name,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IntoDeserializer, Visitor},
};

use crate::{
    decimal,
    description::{Read, Type},
};

/// Ends a type that is a list of itself.
const DEPTH_MAX: usize = 16;

/// With only their paths and types.
pub(crate) fn reads_of<'de, T: Deserialize<'de>>() -> Vec<Read> {
    let probe = |path: &[&'static str]| T::deserialize(Probe(path)).err().unwrap_or_default();
    let mut reads = Vec::new();
    walk(&probe, &mut Vec::new(), &mut Vec::new(), &mut reads);
    reads
}

fn walk(
    probe: &dyn Fn(&[&'static str]) -> Asked,
    path: &mut Vec<&'static str>,
    enclosing: &mut Vec<&'static str>,
    reads: &mut Vec<Read>,
) {
    let Asked { types, mut keys, visitor, .. } = probe(path);
    if path.len() == DEPTH_MAX || (keys != ["*"] && enclosing.contains(&visitor)) {
        keys = &[];
    }
    let field_of = |key: &&'static str| probe(&[path, &[*key][..]].concat()).field;
    let fields: Vec<_> = keys.iter().map(field_of).collect();
    let before = reads.len();
    enclosing.push(visitor);
    for (key, field) in keys.iter().zip(&fields) {
        // A field with aliases needs only one of its names, which a description cannot say.
        if fields.iter().filter(|other| *other == field).count() == 1 {
            path.push(key);
            walk(probe, path, enclosing, reads);
            path.pop();
        }
    }
    enclosing.pop();
    let says_something = path.last().is_some_and(|key| *key != "*" || !types.is_empty());
    if reads.len() == before && says_something {
        let path = path.iter().map(|key| (*key).into()).collect();
        reads.push(Read { path, types: types.into(), ..Read::default() });
    }
}

/// What the type asked for at the end of a probe's path.
#[derive(Debug, Default)]
struct Asked {
    types: &'static [Type],
    /// A struct's fields, or `*` for a list's items.
    keys: &'static [&'static str],
    /// Tells one struct from another.
    visitor: &'static str,
    /// The same for each alias of the field that the path ends in.
    field: Option<u64>,
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the end of a probe")
    }
}

impl std::error::Error for Asked {}

impl de::Error for Asked {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::default()
    }
}

/// Holds the rest of the path.
struct Probe<'p>(&'p [&'static str]);

macro_rules! stop_at {
    ($($($method:ident $(($($unused:ty),+))?)+ => $types:expr;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, $($(_: $unused,)+)? _: V) -> Result<V::Value, Asked> {
            Err(Asked { types: $types, ..Asked::default() })
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Asked;

    stop_at! {
        deserialize_bool => &[Type::Boolean];
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
            => &[Type::Integer];
        deserialize_f32 deserialize_f64 => &[Type::Number];
        deserialize_char deserialize_str deserialize_string => &[Type::String];
        deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize) => &[Type::Array];
        deserialize_map => &[Type::Object];
        deserialize_enum(&'static str, &'static [&'static str]) => &[Type::String, Type::Object];
        deserialize_any deserialize_ignored_any deserialize_identifier deserialize_bytes
        deserialize_byte_buf deserialize_unit deserialize_unit_struct(&'static str) => &[];
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Asked> {
        if name == decimal::SERDE_NAME {
            return Err(Asked { types: &[Type::Number, Type::String], ..Asked::default() });
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        match self.0 {
            [] => Err(Asked { types: &[Type::Array], keys: &["*"], ..Asked::default() }),
            path => visitor.visit_seq(Step { path: Some(path), field: None }),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Asked> {
        match self.0 {
            [] => {
                Err(Asked { types: &[Type::Object], keys, visitor: type_name::<V>(), field: None })
            }
            path => visitor.visit_map(Step { path: Some(path), field: None }),
        }
    }
}

/// A list or an object that holds only the path's next step.
struct Step<'p> {
    path: Option<&'p [&'static str]>,
    field: Option<u64>,
}

impl Step<'_> {
    fn rest(&mut self) -> Option<Probe<'_>> {
        Some(Probe(self.path.take()?.split_first()?.1))
    }
}

impl<'de> de::SeqAccess<'de> for Step<'_> {
    type Error = Asked;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Asked> {
        self.rest().map(|rest| seed.deserialize(rest)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Step<'_> {
    type Error = Asked;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Asked> {
        let Some([key, ..]) = self.path else { return Ok(None) };
        let field = seed.deserialize(IntoDeserializer::<Asked>::into_deserializer(*key))?;
        // The derive reads a key as an enum, with a variant for each field.
        let mut variant = DefaultHasher::new();
        std::mem::discriminant(&field).hash(&mut variant);
        self.field = Some(variant.finish());
        Ok(Some(field))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Asked> {
        let field = self.field;
        let value = seed.deserialize(self.rest().ok_or_else(Asked::default)?);
        value.map_err(|asked| Asked { field: asked.field.or(field), ..asked })
    }
}
