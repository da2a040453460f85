//! Takes a built-in's arguments as the types that it needs.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use bigdecimal::num_bigint::BigInt;

use crate::{Number, Value, bytes};

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub value: &'a Value,
    position: usize,
    is_member: bool,
}

pub trait Operands {
    fn at(&self, index: usize) -> Operand<'_>;
}

impl Operands for [Value] {
    fn at(&self, index: usize) -> Operand<'_> {
        Operand { value: &self[index], position: index + 1, is_member: false }
    }
}

impl<'a> Operand<'a> {
    /// Names the type that was found and not the value, which may be a call's argument.
    pub fn expected(self, what: &str) -> String {
        self.mismatch(what, self.value.type_name())
    }

    fn mismatch(self, what: &str, found: &str) -> String {
        let place = if self.is_member { "within" } else { "as" };
        format!("expected {what} {place} operand {}, and found {found}", self.position)
    }

    /// A value inside this operand.
    pub fn member(self, value: &'a Value) -> Self {
        Self { value, is_member: true, ..self }
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.value.field(name).map(|value| self.member(value))
    }

    pub fn boolean(self) -> Result<bool, String> {
        self.value.as_bool().ok_or_else(|| self.expected("a boolean"))
    }

    pub fn string(self) -> Result<&'a str, String> {
        self.value.as_str().ok_or_else(|| self.expected("a string"))
    }

    pub fn bytes(self) -> Result<Cow<'a, [u8]>, String> {
        self.string().map(bytes::from_text)
    }

    pub fn number(self) -> Result<&'a Number, String> {
        self.value.as_number().ok_or_else(|| self.expected("a number"))
    }

    /// A count or a position, for which OPA takes neither `1.0` nor `1e3`.
    pub fn index(self) -> Result<i64, String> {
        let index = self.number()?.as_spelt_i64();
        index.ok_or_else(|| self.mismatch("a 64-bit integer with no point", "another number"))
    }

    pub fn integer(self) -> Result<BigInt, String> {
        self.number()?.to_integer().ok_or_else(|| self.mismatch("an integer", "a fraction"))
    }

    pub fn array(self) -> Result<&'a [Value], String> {
        self.value.as_array().ok_or_else(|| self.expected("an array"))
    }

    pub fn object(self) -> Result<&'a BTreeMap<Value, Value>, String> {
        self.value.as_object().ok_or_else(|| self.expected("an object"))
    }

    pub fn set(self) -> Result<&'a BTreeSet<Value>, String> {
        self.value.as_set().ok_or_else(|| self.expected("a set"))
    }

    /// Of an array or a set.
    pub fn members(self) -> Result<Vec<Self>, String> {
        match self.value {
            Value::Array(items) => Ok(items.iter().map(|item| self.member(item)).collect()),
            Value::Set(items) => Ok(items.iter().map(|item| self.member(item)).collect()),
            _ => Err(self.expected("an array or a set")),
        }
    }

    pub fn strings(self) -> Result<Vec<&'a str>, String> {
        self.members()?.into_iter().map(Self::string).collect()
    }
}

impl From<Operand<'_>> for Value {
    fn from(operand: Operand<'_>) -> Self {
        operand.value.clone()
    }
}
