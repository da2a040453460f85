//! Counts validation work by handing the validator arguments that charge for each look.
//!
//! The count depends only on the schema and the value, so every machine gives up at the same
//! point. Once the allowance is spent, every value looks empty and validation soon unwinds.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    collections::HashSet,
    sync::Arc,
};

use jsonschema::{
    JsonType,
    json::{Array, Json, Node, NodeIdentity, Object, SerdeJson, cmp},
};
use serde_json::{Map, Number, Value};

use super::pattern::Pattern;
use crate::json;

const LOOK: u64 = 8;

/// The prices that depend on the schema.
pub struct Prices {
    /// Stepping to a member or an item: covers the subschemas that apply without a look.
    pub visit: u64,
    /// Building an error, which may copy a part of the schema.
    pub error: u64,
    pub number: NumberPrice,
    /// The patterns of `patternProperties`, which the library runs on names by itself.
    pub key_patterns: Vec<Arc<Pattern>>,
}

/// Exact arithmetic costs more the wider its operands are, and division most of all.
#[derive(Clone, Copy, Default)]
pub struct NumberPrice {
    /// Of the schema's own numbers.
    pub widest: u64,
    pub divides: bool,
}

/// About how many digits a number has when written out. One that fits a register has none.
pub fn width(number: &Number) -> u64 {
    if number.is_i64() {
        return 0;
    }
    let exponent =
        number.as_str().split_once('e').and_then(|(_, exponent)| exponent.parse::<i64>().ok());
    number.as_str().len() as u64 + exponent.map_or(0, i64::unsigned_abs)
}

// The library's traits have no room for a context, so the meter belongs to the thread.
thread_local! {
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
    static VISIT: Cell<u64> = const { Cell::new(0) };
    static ERROR: Cell<u64> = const { Cell::new(0) };
    static NUMBER: Cell<NumberPrice> = const { Cell::new(NumberPrice { widest: 0, divides: false }) };
    static PRICES: RefCell<Option<Arc<Prices>>> = const { RefCell::new(None) };
}

/// The result of `work`, unless it overspent: then the result means nothing.
pub fn within<T>(
    allowance: u64,
    prices: &Arc<Prices>,
    builds_errors: bool,
    work: impl FnOnce() -> T,
) -> Option<T> {
    LEFT.set(allowance.checked_sub(prices.visit));
    VISIT.set(prices.visit);
    NUMBER.set(prices.number);
    ERROR.set(if builds_errors { prices.error } else { 0 });
    PRICES.set((!prices.key_patterns.is_empty()).then(|| Arc::clone(prices)));
    let result = work();
    PRICES.set(None);
    LEFT.take().map(|_| result)
}

/// Takes `steps` from the allowance, or gives `None` now and from now on.
pub fn charge(steps: u64) -> Option<()> {
    let left = LEFT.get().and_then(|left| left.checked_sub(steps));
    LEFT.set(left);
    left.map(drop)
}

pub fn give_up() {
    LEFT.set(None);
}

fn charge_name(name: &str) -> Option<()> {
    charge(VISIT.get() + name.len() as u64)?;
    PRICES.with_borrow(|prices| {
        let mut patterns = prices.iter().flat_map(|prices| &prices.key_patterns);
        patterns.try_for_each(|pattern| pattern.matches(name).map(drop))
    })
}

fn charge_number(number: &Number) -> Option<()> {
    let NumberPrice { widest, divides } = NUMBER.get();
    let digits = widest + width(number);
    charge(if divides && digits > 0 { 6_000 + 400 * digits } else { 64 + 32 * digits })
}

fn charge_whole(value: &Value) -> Option<()> {
    charge(4 * LOOK)?;
    match value {
        Value::Number(number) => charge_number(number),
        Value::String(text) => charge(text.len() as u64 / 8),
        Value::Array(items) => items.iter().try_for_each(charge_whole),
        Value::Object(members) => members.iter().try_for_each(|(name, member)| {
            charge(name.len() as u64)?;
            charge_whole(member)
        }),
        _ => Some(()),
    }
}

pub struct Metered;

impl Json for Metered {
    type Node<'a> = MeteredValue<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, f: impl FnOnce(MeteredValue<'_>) -> T) -> T {
        f(MeteredValue(&Value::from(text)))
    }
}

#[derive(Clone, Copy)]
pub struct MeteredValue<'a>(pub &'a Value);

impl<'a> MeteredValue<'a> {
    fn look(&self) -> &'a Value {
        charge(LOOK).map_or(&Value::Null, |()| self.0)
    }
}

impl<'a> Node<'a, Metered> for MeteredValue<'a> {
    type Object = MeteredObject<'a>;
    type Array = MeteredArray<'a>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<MeteredObject<'a>> {
        self.look().as_object().map(MeteredObject)
    }

    fn as_array(&self) -> Option<MeteredArray<'a>> {
        self.look().as_array().map(|items| MeteredArray(items))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.look().as_str()?;
        charge(text.len() as u64 / 4).map(|()| text.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        self.look().as_number().filter(|number| charge_number(number).is_some())
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn json_type(&self) -> JsonType {
        Node::<SerdeJson>::json_type(&self.look())
    }

    fn equals_value(&self, expected: &Value) -> bool {
        charge_whole(expected).and(charge_whole(self.0)).is_some() && cmp::equal(self.0, expected)
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let paid = charge(ERROR.get()).and(charge_whole(self.0));
        Cow::Borrowed(paid.map_or(&Value::Null, |()| self.0))
    }

    fn identity(&self) -> Option<NodeIdentity> {
        charge(LOOK);
        Node::<SerdeJson>::identity(&self.0)
    }
}

pub struct MeteredObject<'a>(&'a Map<String, Value>);
pub struct Members<'a>(serde_json::map::Iter<'a>);

impl<'a> Object<'a, Metered> for MeteredObject<'a> {
    type Node = MeteredValue<'a>;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, key: &String) -> Option<MeteredValue<'a>> {
        charge(4 * LOOK)?;
        let member = self.0.get(key)?;
        charge_name(key).map(|()| MeteredValue(member))
    }

    fn members(&self) -> Members<'a> {
        Members(self.0.iter())
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, MeteredValue<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, member) = self.0.next()?;
        charge_name(name).map(|()| (name.as_str(), MeteredValue(member)))
    }
}

pub struct MeteredArray<'a>(&'a [Value]);
pub struct Items<'a>(std::slice::Iter<'a, Value>);

impl<'a> Array<'a, Metered> for MeteredArray<'a> {
    type Node = MeteredValue<'a>;
    type ElementsIter = Items<'a>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn elements(&self) -> Items<'a> {
        Items(self.0.iter())
    }

    /// By canonical text, which stays linear where numbers that round alike would collide.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.0.iter().all(|item| {
            charge(16 * LOOK).and(charge_whole(item)).is_some()
                && seen.insert(json::canonical(item))
        })
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = MeteredValue<'a>;

    fn next(&mut self) -> Option<MeteredValue<'a>> {
        let item = self.0.next()?;
        charge(VISIT.get()).map(|()| MeteredValue(item))
    }
}
