//! What an item is filed under.

use std::rc::Rc;

/// A call must have one of these keys, or the item cannot match it.
pub type Requirement = Vec<Key>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub source: Source,
    pub kind: Kind,
    pub bytes: Box<[u8]>,
}

/// The part of a call that a key is looked for in.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Tool,
    ArgumentName,
    Value(Rc<(Root, Vec<Step>)>),
    Effect,
    Program,
    /// Any word, operand or flag of a command.
    Word,
    Host,
    Path,
}

/// Where the steps to a value start.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    Tool,
    Arguments,
    Attribute(String),
    Operands,
    Words,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Path(String),
    AnyItem,
    /// An empty list passes, whatever the test of its items.
    AllItems,
}

/// How a key is held against what the call has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Whole,
    Start,
    /// Its bytes are in reverse.
    End,
    Part,
    /// The start of [`number_bytes`].
    Number,
    /// The start of [`number_bits`].
    Range,
    /// A path's pattern, for the globs and trees that only the host can hold against one.
    Pattern,
}

impl Source {
    pub fn key(&self, kind: Kind, bytes: impl AsRef<[u8]>) -> Key {
        let mut bytes: Box<[u8]> = bytes.as_ref().into();
        if kind == Kind::End {
            bytes.reverse();
        }
        Key { source: self.clone(), kind, bytes }
    }
}

/// What is required when any one of several alternatives will do. Each gives its first requirement
/// to one union and its last to another, since it is not known here which tells it from the rest.
pub fn any_of(alternatives: impl IntoIterator<Item = Vec<Requirement>>) -> Vec<Requirement> {
    let mut alternatives = alternatives.into_iter().peekable();
    let Some(first) = alternatives.next() else { return Vec::new() };
    if alternatives.peek().is_none() {
        return first;
    }
    let mut unions = vec![Vec::new(), Vec::new()];
    for own in [first].into_iter().chain(alternatives) {
        let (Some(first), Some(last)) = (own.first(), own.last()) else { return Vec::new() };
        unions[0].extend_from_slice(first);
        unions[1].extend_from_slice(last);
    }
    unions.dedup();
    unions
}

/// They sort as the numbers do.
pub fn number_bytes(number: f64) -> [u8; 8] {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    (if number < 0.0 { !bits } else { bits | (1 << 63) }).to_be_bytes()
}

/// One byte for each bit. All the numbers in a range start with what its two ends have in common.
pub fn number_bits(number: f64) -> [u8; 64] {
    let bytes = number_bytes(number);
    std::array::from_fn(|at| (bytes[at / 8] >> (7 - at % 8)) & 1)
}

pub fn common_start<'k>(first: &'k [u8], second: &[u8]) -> &'k [u8] {
    &first[..first.iter().zip(second).take_while(|(a, b)| a == b).count()]
}
